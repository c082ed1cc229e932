"""A session engine for Django.

SESSION_ENGINE = "tabledex.django"
TABLEDEX = {"endpoint": "127.0.0.1:50051"}  # The arguments of tabledex.Client.
"""

from datetime import timedelta
from functools import cache
from typing import Any

from django.conf import settings
from django.contrib.sessions.backends.base import VALID_KEY_CHARS, CreateError, SessionBase, UpdateError
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.crypto import get_random_string

from . import AlreadyExistsError, Client, NotFoundError, Session, Sessions

__all__ = ["SessionStore"]

_KEY_LENGTH = 32
_LONGEST_LIFE = timedelta(days=3653)


@cache
def _sessions() -> Sessions:
    return Client(**getattr(settings, "TABLEDEX", {})).sessions


@receiver(setting_changed)
def _forget_client(*, setting: str, **_: object) -> None:
    if setting == "TABLEDEX":
        _sessions.cache_clear()


class SessionStore(SessionBase):
    """Keeps each session in Tabledex. An outage raises, rather than signing everyone out."""

    def load(self) -> dict[str, Any]:
        if stored := _peek(self.session_key):
            return self.decode(stored.data.decode(errors="replace"))
        self._session_key = None
        return {}

    def exists(self, session_key: str | None) -> bool:
        return _peek(session_key) is not None

    def create(self) -> None:
        while True:
            self._session_key = get_random_string(_KEY_LENGTH, VALID_KEY_CHARS)
            try:
                self.save(must_create=True)
            except CreateError:
                continue
            self.modified = True
            return

    def save(self, must_create: bool = False) -> None:
        # Loading comes first, since it forgets a key that names no session.
        data = self.encode(self._get_session(no_load=must_create)).encode()  # type: ignore[attr-defined]
        if self.session_key is None:
            self.create()
            return
        age = self.get_expiry_age()
        life = min(timedelta(seconds=max(age, 1)), _LONGEST_LIFE)
        try:
            if must_create:
                _sessions().create(data, id=self.session_key, idle_timeout=life)
            else:
                _sessions().save(Session(self.session_key, data), idle_timeout=life)
        except AlreadyExistsError:
            raise CreateError from None
        except NotFoundError:
            raise UpdateError from None
        if age <= 0:
            self.delete()

    def delete(self, session_key: str | None = None) -> None:
        if key := self.session_key if session_key is None else session_key:
            _sessions().destroy(key)

    @classmethod
    def clear_expired(cls) -> None:
        """Does nothing: the server sweeps expired sessions."""


def _peek(key: str | None) -> Session | None:
    """In Django, only saving a session extends its life."""
    try:
        return _sessions().load(key, peek=True) if key else None
    except NotFoundError:
        return None
