package tabledex_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"tabledex"
)

func TestBlobsOfAnySizeComeBack(t *testing.T) {
	ctx, files := t.Context(), connect(t).Container("files")
	for _, size := range []int{0, 1, 1 << 20, 1<<20 + 1} {
		content := bytes.Repeat([]byte("0123456"), size)[:size]
		blob := must(files.Upload(ctx, "docs/a.txt", bytes.NewReader(content), tabledex.UploadOptions{}))
		var got bytes.Buffer
		equal(t, must(files.Download(ctx, "docs/a.txt", &got)), blob)
		equal(t, bytes.Equal(got.Bytes(), content) && blob.Size == uint64(size), true)
	}
	must(files.Upload(ctx, "other", strings.NewReader("x"), tabledex.UploadOptions{}))
	equal(t, must(tabledex.Collect(files.List(ctx, "docs/"))), []tabledex.Blob{must(files.Stat(ctx, "docs/a.txt"))})
	ok(t, files.Delete(ctx, "docs/a.txt"))
	fails(t, errorOf(files.Download(ctx, "docs/a.txt", io.Discard)), tabledex.ErrNotFound)
}

func TestAFailedUploadChangesNothing(t *testing.T) {
	ctx, files := t.Context(), connect(t).Container("files")
	upload := func(source io.Reader, options tabledex.UploadOptions) (tabledex.Blob, error) {
		return files.Upload(ctx, "a", source, options)
	}
	old := must(upload(strings.NewReader("old"), tabledex.UploadOptions{}))
	current := must(upload(strings.NewReader("new"), tabledex.UploadOptions{ETag: old.ETag}))
	large := make([]byte, 3<<20)

	fails(t, errorOf(upload(bytes.NewReader(large), tabledex.UploadOptions{ETag: old.ETag})), tabledex.ErrConflict)
	fails(t, errorOf(upload(bytes.NewReader(large), tabledex.UploadOptions{CreateOnly: true})), tabledex.ErrAlreadyExists)
	cutOff := io.MultiReader(bytes.NewReader(large), iotest.ErrReader(io.ErrUnexpectedEOF))
	fails(t, errorOf(upload(cutOff, tabledex.UploadOptions{})), io.ErrUnexpectedEOF)
	equal(t, must(files.Stat(ctx, "a")), current)
}
