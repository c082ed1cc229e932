"""The writes that share one call of a bulk write."""

from typing import Generic

from ._mapper import M
from ._writes import Write
from .v1.entities_pb2 import Mutation

_MOST_WRITES = 500
_MOST_BYTES = 2 << 20


class Batch(Generic[M]):
    def __init__(self) -> None:
        self.writes: dict[int, Write[M]] = {}
        """By position in the whole bulk write."""
        self.mutations: list[Mutation] = []
        self._bytes = 0

    def has_room_for(self, mutation: Mutation) -> bool:
        return len(self.writes) < _MOST_WRITES and self._bytes + mutation.ByteSize() <= _MOST_BYTES

    def add(self, position: int, write: Write[M], mutation: Mutation) -> None:
        self.writes[position] = write
        self.mutations.append(mutation)
        self._bytes += mutation.ByteSize()
