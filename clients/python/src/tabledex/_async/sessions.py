"""Session state for any web framework."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, timedelta

from .._errors import TabledexError
from .._records import Session
from .._timestamp import duration
from ..v1 import sessions_pb2 as pb
from .connection import AsyncConnection


class AsyncSessions:
    """A tenant's web sessions. One that has expired or was destroyed raises NotFoundError."""

    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection

    async def create(
        self,
        data: bytes = b"",
        *,
        idle_timeout: timedelta | None = None,
        lifetime: timedelta | None = None,
        id: str = "",
    ) -> Session:
        """Starts a session, under a new random id unless one is given.

        Each use restarts `idle_timeout`, but not `lifetime`. With neither, it ends after 20 idle minutes.
        """
        request = pb.CreateSessionRequest(
            tenant=self._connection.tenant,
            data=data,
            idle_timeout=duration(idle_timeout),
            lifetime=duration(lifetime),
            id=id,
        )
        reply = await self._connection.call(self._connection.services.sessions.CreateSession, request)
        return replace(_session(reply.session), data=data)

    async def load(self, id: str, *, peek: bool = False) -> Session:
        """Reads a session, whoever has its lock. Unless it is a `peek`, this restarts the idle timeout."""
        request = pb.LoadSessionRequest(tenant=self._connection.tenant, id=id, peek=peek)
        return _session((await self._connection.call(self._connection.services.sessions.LoadSession, request)).session)

    @asynccontextmanager
    async def lock(
        self, id: str, *, hold: timedelta = timedelta(seconds=30), wait: timedelta = timedelta(seconds=10)
    ) -> AsyncIterator[Session]:
        """Loads a session and holds its lock until a save or the end of the block, or for `hold` at most.

        Raises LockedError if another's lock outlasts `wait`.
        """
        patient = replace(self._connection, timeout=self._connection.timeout + wait.total_seconds())
        request = pb.LoadSessionRequest(tenant=patient.tenant, id=id, lock_for=duration(hold), wait=duration(wait))
        reply = await patient.call(patient.services.sessions.LoadSession, request, repeatable=False)
        session = replace(_session(reply.session), lock_token=reply.lock_token)
        try:
            yield session
        finally:
            if session.lock_token:
                # The session may be gone, and a lock that cannot be released times out.
                with suppress(TabledexError):
                    await self.touch(session)

    async def save(self, session: Session, *, idle_timeout: timedelta | None = None) -> None:
        """Stores the session's data, restarts or changes its idle timeout, and releases its lock."""
        request = pb.SaveSessionRequest(
            tenant=self._connection.tenant,
            id=session.id,
            data=session.data,
            etag=session.etag,
            lock_token=session.lock_token,
            idle_timeout=duration(idle_timeout),
        )
        # A second copy of a conditional save would be refused, though the first was applied.
        repeatable = not (session.etag or session.lock_token)
        reply = await self._connection.call(
            self._connection.services.sessions.SaveSession, request, repeatable=repeatable
        )
        session.etag, session.lock_token = reply.session.etag, ""
        session.expires = reply.session.expires.ToDatetime(UTC)

    async def touch(self, session: Session) -> None:
        """Restarts the idle timeout and releases the session's lock, without saving."""
        request = pb.TouchSessionRequest(tenant=self._connection.tenant, id=session.id, lock_token=session.lock_token)
        reply = await self._connection.call(self._connection.services.sessions.TouchSession, request)
        session.expires, session.lock_token = reply.session.expires.ToDatetime(UTC), ""

    async def regenerate(self, session: Session) -> None:
        """Moves the session to a new id, and ends the old one. Call it when a user signs in."""
        request = pb.RegenerateSessionRequest(
            tenant=self._connection.tenant, id=session.id, lock_token=session.lock_token
        )
        reply = await self._connection.call(
            self._connection.services.sessions.RegenerateSession, request, repeatable=False
        )
        session.id, session.expires = reply.session.id, reply.session.expires.ToDatetime(UTC)

    async def destroy(self, id: str) -> None:
        """Ends a session, and succeeds where there is none."""
        request = pb.DestroySessionRequest(tenant=self._connection.tenant, id=id)
        await self._connection.call(self._connection.services.sessions.DestroySession, request)


def _session(session: pb.Session) -> Session:
    return Session(session.id, session.data, session.etag, session.expires.ToDatetime(UTC))
