"""Instants and spans of time."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from google.protobuf import duration_pb2, timestamp_pb2

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, order=True, slots=True)
class Timestamp:
    """An instant to the nanosecond, for fields that other languages write more finely than a datetime holds."""

    nanoseconds: int
    """Since 1970 began, in UTC."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads RFC 3339, such as `2020-01-01T00:00:00.123456789Z`."""
        message = timestamp_pb2.Timestamp()
        message.FromJsonString(text)
        return cls(message.ToNanoseconds())

    @classmethod
    def from_datetime(cls, moment: datetime) -> Self:
        if moment.utcoffset() is None:
            raise ValueError("a datetime needs a time zone")
        # pandas.Timestamp is a datetime that has nanoseconds.
        return cls((moment - _EPOCH) // timedelta(microseconds=1) * 1000 + getattr(moment, "nanosecond", 0))

    def to_datetime(self) -> datetime:
        """Rounds down to the microsecond, in UTC."""
        return _EPOCH + timedelta(microseconds=self.nanoseconds // 1000)

    def __str__(self) -> str:
        return to_message(self).ToJsonString()


def to_message(moment: Timestamp | datetime) -> timestamp_pb2.Timestamp:
    exact = Timestamp.from_datetime(moment) if isinstance(moment, datetime) else moment
    message = timestamp_pb2.Timestamp()
    message.FromNanoseconds(exact.nanoseconds)
    return message


def duration(span: timedelta | None) -> duration_pb2.Duration | None:
    if span is None:
        return None
    message = duration_pb2.Duration()
    message.FromTimedelta(span)
    return message
