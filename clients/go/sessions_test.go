package tabledex_test

import (
	"testing"
	"time"

	"tabledex"
)

func TestASessionFromSignInToSignOut(t *testing.T) {
	ctx, sessions := t.Context(), connect(t).Sessions()
	session := must(sessions.Create(ctx, []byte("guest"), tabledex.SessionOptions{IdleTimeout: time.Hour}))
	equal(t, time.Until(session.Expires).Round(time.Hour), time.Hour)
	guestID := session.ID
	ok(t, sessions.Regenerate(ctx, session))
	fails(t, errorOf(sessions.Load(ctx, guestID)), tabledex.ErrNotFound)

	stale := must(sessions.Load(ctx, session.ID))
	session.Data = []byte("member")
	ok(t, sessions.Save(ctx, session))
	fails(t, sessions.Save(ctx, stale), tabledex.ErrConflict)
	equal(t, string(must(sessions.Load(ctx, session.ID)).Data), "member")

	ok(t, sessions.Destroy(ctx, session.ID))
	fails(t, sessions.Save(ctx, session), tabledex.ErrNotFound)
	fails(t, sessions.Touch(ctx, session), tabledex.ErrNotFound)
}

func TestASessionsLockLastsUntilASaveOrTouch(t *testing.T) {
	ctx, sessions := t.Context(), connect(t).Sessions()
	id := must(sessions.Create(ctx, nil, tabledex.SessionOptions{})).ID
	held := must(sessions.Lock(ctx, id, time.Hour, 0))
	fails(t, errorOf(sessions.Lock(ctx, id, time.Hour, 10*time.Millisecond)), tabledex.ErrLocked)
	ok(t, sessions.Save(ctx, held))
	ok(t, sessions.Touch(ctx, must(sessions.Lock(ctx, id, time.Hour, 0))))
	must(sessions.Lock(ctx, id, time.Hour, 0))
}
