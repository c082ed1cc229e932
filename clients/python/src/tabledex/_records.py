"""Blobs and web sessions, as both clients return them."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Blob:
    """Describes a stored file."""

    name: str
    size: int
    content_type: str
    etag: str
    updated: datetime


@dataclass
class Session:
    """One visitor's state."""

    id: str = field(repr=False)
    """A secret: whoever knows it has the session."""
    data: bytes = field(repr=False)
    etag: str = ""
    """Makes a save raise ConflictError after another's. Clear it to let the last save win."""
    expires: datetime | None = None
    lock_token: str = field(default="", repr=False)
