"""Python's values as the API's, and back. What would be rounded is refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, TypeAlias, Union, get_args, get_origin, is_typeddict
from uuid import UUID

from . import _json
from ._errors import InvalidError
from ._timestamp import Timestamp, to_message
from .v1.common_pb2 import Value, ValueList

_DECIMAL_PLACES = 28


@dataclass(frozen=True)
class Codec:
    """How one Python type is stored."""

    type_name: str
    """As a schema spells it."""
    accepts: tuple[type, ...]
    write: Callable[[Any], Value]
    read: Callable[[Any], Any] = lambda content: content

    def encode(self, value: object) -> Value:
        mistaken_bool = isinstance(value, bool) and int in self.accepts
        if mistaken_bool or not isinstance(value, self.accepts):
            raise TypeError(f"expected {self.accepts[0].__name__}, not {type(value).__name__}")
        return self.write(value)

    def decode(self, value: Value) -> Any:
        kind = f"{self.type_name.partition('<')[0]}_value"
        if (stored := value.WhichOneof("kind")) != kind:
            raise TypeError(f"it is stored as {str(stored).removesuffix('_value')}, not {self.type_name}")
        return self.read(getattr(value, kind))


def _write_double(number: float) -> Value:
    if isinstance(number, int) and float(number) != number:
        raise ValueError(f"a float cannot hold {number} exactly")
    return Value(double_value=number)


def _write_decimal(number: Decimal | int) -> Value:
    exact = Decimal(number)
    exponent = exact.as_tuple().exponent
    # The server checks the digits. This keeps 1e999999999 from being spelled out first.
    if not isinstance(exponent, int) or abs(exponent) > _DECIMAL_PLACES:
        raise ValueError(f"{exact} is not a decimal of up to {_DECIMAL_PLACES} places and 96 bits")
    return Value(decimal_value=f"{exact:f}")


def _write_timestamp(moment: Timestamp | datetime) -> Value:
    return Value(timestamp_value=to_message(moment))


def _read_timestamp(message: Any) -> Timestamp:
    return Timestamp(message.ToNanoseconds())


def _read_datetime(message: Any) -> datetime:
    exact = _read_timestamp(message)
    if exact.nanoseconds % 1000:
        raise ValueError(f"a datetime cannot hold {exact}; declare the field as tabledex.Timestamp")
    return exact.to_datetime()


_INT32 = Codec("int32", (int,), lambda number: Value(int32_value=number))
_JSON = Codec("json", (object,), lambda value: Value(json_value=_json.dumps(value)), _json.loads)
_SCALARS: dict[type, Codec] = {
    str: Codec("string", (str,), lambda text: Value(string_value=text)),
    bool: Codec("bool", (bool,), lambda flag: Value(bool_value=flag)),
    int: Codec("int64", (int,), lambda number: Value(int64_value=number)),
    float: Codec("double", (float, int), _write_double),
    Decimal: Codec("decimal", (Decimal, int), _write_decimal, Decimal),
    datetime: Codec("timestamp", (datetime,), _write_timestamp, _read_datetime),
    Timestamp: Codec("timestamp", (Timestamp, datetime), _write_timestamp, _read_timestamp),
    UUID: Codec("uuid", (UUID,), lambda token: Value(uuid_value=str(token)), UUID),
    bytes: Codec("bytes", (bytes, bytearray, memoryview), lambda data: Value(bytes_value=bytes(data))),
}

Int32: TypeAlias = Annotated[int, _INT32]
"""An int that is stored in 32 bits rather than 64."""


def unwrap(hint: Any) -> tuple[Any, bool, tuple[object, ...]]:
    """Splits a type hint into its plain type, whether it allows None, and its annotations."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        plain, optional, notes = unwrap(arguments[0])
        return plain, optional, notes + arguments[1:]
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        plain, _, notes = unwrap(arguments[1 - arguments.index(NoneType)])
        return plain, True, notes
    if isinstance(hint, NewType):
        return unwrap(hint.__supertype__)
    if hasattr(hint, "__value__"):  # Made by a `type` statement.
        return unwrap(hint.__value__)
    return hint, hint is Any, ()


def codec_for(hint: Any) -> Codec:
    plain, _, notes = unwrap(hint)
    origin, arguments = get_origin(plain), get_args(plain)
    if _INT32 in notes:
        return _INT32
    if plain in _SCALARS:
        return _SCALARS[plain]
    if plain in (Any, dict) or origin is dict or is_typeddict(plain):
        return _JSON
    if origin is list:
        element = codec_for(arguments[0])
        return _JSON if element is _JSON or element.type_name.startswith("list") else _list_of(element)
    if origin is Literal:
        return _shared_codec(arguments)
    if isinstance(plain, type) and issubclass(plain, Enum):
        return _enum_of(plain)
    raise TypeError(f"cannot store {plain!r}; use another type, or mark it Field(ignore=True)")


def _list_of(element: Codec) -> Codec:
    return Codec(
        f"list<{element.type_name}>",
        (list, tuple),
        lambda items: Value(list_value=ValueList(values=map(element.encode, items))),
        lambda items: [element.decode(item) for item in items.values],
    )


def _enum_of(enum: type[Enum]) -> Codec:
    inner = _shared_codec(tuple(member.value for member in enum))
    return Codec(inner.type_name, (enum,), lambda member: inner.write(member.value), lambda x: enum(inner.read(x)))


def _shared_codec(choices: tuple[object, ...]) -> Codec:
    types = {type(choice) for choice in choices}
    if len(types) != 1:
        raise TypeError(f"the choices {choices} must be of one type")
    return codec_for(types.pop())


def encode(value: object) -> Value:
    """Encodes a value that has no declared type, such as a filter's parameter."""
    match value:
        case None:
            return Value()
        case Enum():
            return encode(value.value)
        case list() | tuple() | set() | frozenset():
            return Value(list_value=ValueList(values=map(encode, value)))
    for native, codec in _SCALARS.items():
        if isinstance(value, native):
            return codec.write(value)
    raise TypeError(f"cannot send a {type(value).__name__}")


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Names the place of a value that cannot be converted."""
    try:
        yield
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidError(f"{place}: {error}") from None
