package tabledex

import (
	"bytes"
	"context"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc"

	pb "tabledex/gen/tabledex/v1"
)

const chunkBytes = 1 << 20

// Container holds blobs. It is made on first use.
type Container struct {
	client  *Client
	service pb.BlobServiceClient
	name    string
}

// Container returns the named container, and makes no call.
func (c *Client) Container(name string) *Container {
	return &Container{client: c, service: pb.NewBlobServiceClient(c.conn), name: name}
}

// Blob describes a stored file.
type Blob struct {
	Name, ContentType, ETag string
	Size                    uint64
	Updated                 time.Time
}

func blobOf(blob *pb.Blob) Blob {
	return Blob{
		Name: blob.GetName(), ContentType: blob.GetContentType(), ETag: blob.GetEtag(),
		Size: blob.GetSize(), Updated: timeOf(blob.GetUpdated()),
	}
}

// UploadOptions are all optional.
type UploadOptions struct {
	// ContentType is by default the usual one for the name's extension.
	ContentType string
	// ETag replaces only that version.
	ETag string
	// CreateOnly fails with ErrAlreadyExists rather than replace a blob.
	CreateOnly bool
}

// Upload streams source into a blob. If reading fails, the blob stays as it was. It is not retried.
func (c *Container) Upload(ctx context.Context, name string, source io.Reader, options UploadOptions) (Blob, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var stream grpc.ClientStreamingClient[pb.UploadBlobRequest, pb.UploadBlobResponse]
	err := c.client.promptly(cancel, func() (err error) {
		stream, err = c.service.UploadBlob(ctx)
		return err
	})
	request := &pb.UploadBlobRequest{
		Tenant: c.client.tenant, Container: c.name, Name: name,
		ContentType: options.ContentType, Etag: options.ETag, CreateOnly: options.CreateOnly,
	}
	for last := false; err == nil && !last; request = new(pb.UploadBlobRequest) {
		var chunk bytes.Buffer
		// io.ReadFull would not tell a short last chunk from a source that was cut off.
		_, err = io.CopyN(&chunk, source, chunkBytes)
		if last = err == io.EOF; err == nil || last {
			request.Data, request.Last = chunk.Bytes(), last
			err = c.client.promptly(cancel, func() error { return stream.Send(request) })
		}
	}
	// On io.EOF the server has ended the call, and the reply gives its reason.
	if err != nil && err != io.EOF {
		return Blob{}, err
	}
	var reply *pb.UploadBlobResponse
	err = c.client.promptly(cancel, func() (err error) {
		reply, err = stream.CloseAndRecv()
		return err
	})
	return blobOf(reply.GetBlob()), err
}

// Download writes one version of a blob to target, and resumes if the stream breaks.
func (c *Container) Download(ctx context.Context, name string, target io.Writer) (Blob, error) {
	var blob Blob
	request := &pb.DownloadBlobRequest{Tenant: c.client.tenant, Container: c.name, Name: name}
	err := resume(ctx, c.client, c.service.DownloadBlob, request, func(chunk *pb.DownloadBlobResponse) (bool, error) {
		if chunk.Blob != nil {
			blob, request.Etag = blobOf(chunk.Blob), chunk.Blob.Etag
		}
		request.Offset += uint64(len(chunk.Data))
		_, err := target.Write(chunk.Data)
		return true, err
	})
	return blob, err
}

// Stat describes a blob, or fails with [ErrNotFound].
func (c *Container) Stat(ctx context.Context, name string) (Blob, error) {
	reply, err := call(ctx, c.client, transient, c.service.StatBlob,
		&pb.StatBlobRequest{Tenant: c.client.tenant, Container: c.name, Name: name})
	return blobOf(reply.GetBlob()), err
}

// List yields the blobs whose names start with prefix, in order of name.
func (c *Container) List(ctx context.Context, prefix string) iter.Seq2[Blob, error] {
	return sequence(func(emit func(Blob) bool) error {
		request := &pb.ListBlobsRequest{Tenant: c.client.tenant, Container: c.name, Prefix: prefix}
		for {
			page, err := call(ctx, c.client, transient, c.service.ListBlobs, request)
			for _, blob := range page.GetBlobs() {
				if !emit(blobOf(blob)) {
					return nil
				}
			}
			if request.Cursor = page.GetCursor(); request.Cursor == "" {
				return err
			}
		}
	})
}

// Delete removes a blob, and succeeds where there is none.
func (c *Container) Delete(ctx context.Context, name string) error {
	_, err := call(ctx, c.client, changedNothing, c.service.DeleteBlob,
		&pb.DeleteBlobRequest{Tenant: c.client.tenant, Container: c.name, Name: name})
	return err
}
