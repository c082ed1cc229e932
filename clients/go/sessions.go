package tabledex

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "tabledex/gen/tabledex/v1"
)

// Sessions keeps web sessions. One that has expired or was destroyed is [ErrNotFound].
type Sessions struct {
	client  *Client
	service pb.SessionServiceClient
}

// Sessions returns the tenant's session store.
func (c *Client) Sessions() *Sessions {
	return &Sessions{client: c, service: pb.NewSessionServiceClient(c.conn)}
}

// Session is one visitor's state.
type Session struct {
	// ID is a secret: whoever knows it has the session.
	ID   string
	Data []byte
	// ETag makes a save fail with ErrConflict after another's. Clear it to let the last save win.
	ETag    string
	Expires time.Time

	lockToken string
}

func sessionOf(session *pb.Session, data []byte, lockToken string) *Session {
	if session == nil {
		return nil
	}
	return &Session{ID: session.Id, Data: data, ETag: session.Etag, Expires: timeOf(session.Expires), lockToken: lockToken}
}

// SessionOptions set a session's expiry. With neither, it ends after 20 idle minutes.
type SessionOptions struct {
	// IdleTimeout restarts with each use, and Lifetime does not.
	IdleTimeout, Lifetime time.Duration
}

// Create starts a session under a new random id.
func (s *Sessions) Create(ctx context.Context, data []byte, options SessionOptions) (*Session, error) {
	reply, err := call(ctx, s.client, transient, s.service.CreateSession, &pb.CreateSessionRequest{
		Tenant: s.client.tenant, Data: data,
		IdleTimeout: optionalDuration(options.IdleTimeout), Lifetime: optionalDuration(options.Lifetime),
	})
	return sessionOf(reply.GetSession(), data, ""), err
}

// Load reads a session and restarts its idle timeout.
func (s *Sessions) Load(ctx context.Context, id string) (*Session, error) {
	reply, err := call(ctx, s.client, transient, s.service.LoadSession, &pb.LoadSessionRequest{Tenant: s.client.tenant, Id: id})
	return sessionOf(reply.GetSession(), reply.GetSession().GetData(), ""), err
}

// Lock loads a session and holds its lock until Save or Touch, or for hold at most.
// It fails with [ErrLocked] if another's lock outlasts wait.
func (s *Sessions) Lock(ctx context.Context, id string, hold, wait time.Duration) (*Session, error) {
	patient := *s.client
	patient.timeout += wait
	reply, err := call(ctx, &patient, changedNothing, s.service.LoadSession,
		&pb.LoadSessionRequest{Tenant: s.client.tenant, Id: id, LockFor: durationpb.New(hold), Wait: optionalDuration(wait)})
	return sessionOf(reply.GetSession(), reply.GetSession().GetData(), reply.GetLockToken()), err
}

// Save stores the session's data, and releases its lock.
func (s *Sessions) Save(ctx context.Context, session *Session) error {
	reply, err := call(ctx, s.client, changedNothing, s.service.SaveSession, &pb.SaveSessionRequest{
		Tenant: s.client.tenant, Id: session.ID, Data: session.Data, Etag: session.ETag, LockToken: session.lockToken,
	})
	if err == nil {
		*session = *sessionOf(reply.Session, session.Data, "")
	}
	return err
}

// Touch restarts the idle timeout and releases the session's lock, without saving.
func (s *Sessions) Touch(ctx context.Context, session *Session) error {
	reply, err := call(ctx, s.client, transient, s.service.TouchSession,
		&pb.TouchSessionRequest{Tenant: s.client.tenant, Id: session.ID, LockToken: session.lockToken})
	if err == nil {
		session.Expires, session.lockToken = timeOf(reply.Session.Expires), ""
	}
	return err
}

// Regenerate moves the session to a new id, and ends the old one. Call it when a user signs in.
func (s *Sessions) Regenerate(ctx context.Context, session *Session) error {
	reply, err := call(ctx, s.client, changedNothing, s.service.RegenerateSession,
		&pb.RegenerateSessionRequest{Tenant: s.client.tenant, Id: session.ID, LockToken: session.lockToken})
	if err == nil {
		session.ID, session.Expires = reply.Session.Id, timeOf(reply.Session.Expires)
	}
	return err
}

// Destroy ends a session, and succeeds where there is none.
func (s *Sessions) Destroy(ctx context.Context, id string) error {
	_, err := call(ctx, s.client, transient, s.service.DestroySession, &pb.DestroySessionRequest{Tenant: s.client.tenant, Id: id})
	return err
}
