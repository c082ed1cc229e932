"""A model's class as a schema, and its objects as entities."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from datetime import UTC
from typing import Any, Generic, TypeVar, get_type_hints

from . import _values
from ._errors import InvalidError
from ._model import Field, Model
from ._values import Codec, blaming
from .v1 import schema_pb2
from .v1.common_pb2 import Entity, Value

M = TypeVar("M", bound=Model)

_OWN_ATTRIBUTES = {field.name for field in dataclasses.fields(Model)}
_TIMES = ("created", "updated", "expires")


@dataclass(frozen=True)
class Column:
    """One stored attribute of a model."""

    source: dataclasses.Field[Any]
    settings: Field
    codec: Codec
    optional: bool

    @property
    def name(self) -> str:
        return self.settings.name or self.source.name

    def declaration(self) -> schema_pb2.Field:
        settings, default = self.settings, self.source.default
        return schema_pb2.Field(
            name=self.name,
            type=self.codec.type_name,
            required=not (self.optional or _has_default(self.source)),
            default_value=None if default is MISSING or default is None else self.encode(default),
            index=settings.index,
            unique=settings.unique,
            ignore_case=settings.ignore_case,
            search=settings.search,
            weight=0 if settings.weight == 1 else settings.weight,
            html=settings.html,
            stored=settings.stored,
            renamed_from=settings.renamed_from,
        )

    def encode(self, value: object) -> Value:
        with blaming(f"field {self.source.name}"):
            return Value() if value is None and self.optional else self.codec.encode(value)

    def decode(self, value: Value | None) -> Any:
        if value is not None and value.WhichOneof("kind"):
            return self.codec.decode(value)
        if self.optional:
            return None
        # The entity is older than the field, or another model wrote it.
        if self.source.default is not MISSING:
            return self.source.default
        if self.source.default_factory is not MISSING:
            return self.source.default_factory()
        raise ValueError("it is null; give it a default, or allow None")


class Mapper(Generic[M]):
    def __init__(self, model: type[M]) -> None:
        if not issubclass(model, Model) or "__dataclass_fields__" not in vars(model):
            raise TypeError(f"{model.__name__} must be a @dataclass that inherits from tabledex.Model")
        _check_names(model)
        hints = get_type_hints(model, include_extras=True)
        self.model = model
        self.columns: dict[str, Column] = {}
        for source in dataclasses.fields(model):
            try:
                if source.name not in _OWN_ATTRIBUTES and (column := _column(source, hints[source.name])):
                    self.columns[source.name] = column
            except TypeError as error:
                raise TypeError(f"{model.__name__}.{source.name}: {error}") from None

    def column(self, attribute: str) -> Column:
        if attribute not in self.columns:
            raise InvalidError(f"{self.model.__name__} stores no field {attribute!r}")
        return self.columns[attribute]

    def encode(self, obj: M) -> dict[str, Value]:
        """Gives every field, with nulls spelled out so that a merge clears them."""
        return {column.name: column.encode(getattr(obj, attribute)) for attribute, column in self.columns.items()}

    def encode_example(self, example: Mapping[str, object]) -> dict[str, Value]:
        encoded = {}
        for attribute, value in example.items():
            name = attribute if attribute in _OWN_ATTRIBUTES else self.column(attribute).name
            with blaming(f"field {attribute}"):
                encoded[name] = _values.encode(value)
        return encoded

    def decode(self, entity: Entity) -> M:
        values = self._read(entity, self.columns)
        arguments = {name: values.pop(name) for name, column in self.columns.items() if column.source.init}
        obj = self.model(id=entity.id, partition=entity.partition, etag=entity.etag, **arguments)
        _assign(obj, values | _times(entity))
        return obj

    def decode_stored(self, entity: Entity) -> dict[str, Any]:
        stored = {attribute: column for attribute, column in self.columns.items() if column.settings.stored}
        return {"id": entity.id, "partition": entity.partition} | self._read(entity, stored)

    def refresh(self, obj: M, entity: Entity) -> None:
        """Sets an object from an entity, all or nothing. Ignored fields keep their values."""
        _assign(obj, self._read(entity, self.columns) | _times(entity))
        obj.id, obj.partition, obj.etag = entity.id, entity.partition, entity.etag

    @staticmethod
    def _read(entity: Entity, columns: Mapping[str, Column]) -> dict[str, Any]:
        stored = {name.lower(): value for name, value in entity.fields.items()}
        values = {}
        for attribute, column in columns.items():
            with blaming(f"field {attribute} of {entity.id!r}"):
                values[attribute] = column.decode(stored.get(column.name.lower()))
        return values


def _check_names(model: type[Model]) -> None:
    for base in model.__mro__:
        if base is not Model and (taken := _OWN_ATTRIBUTES & inspect.get_annotations(base).keys()):
            raise TypeError(f"{base.__name__}.{min(taken)} hides the attribute of tabledex.Model; rename it")


def _column(source: dataclasses.Field[Any], hint: Any) -> Column | None:
    if isinstance(source.default, Field):
        raise TypeError("Field goes in the type, as in Annotated[str, Field(index=True)]")
    _, optional, notes = _values.unwrap(hint)
    settings = next((note for note in reversed(notes) if isinstance(note, Field)), Field())
    if not settings.ignore:
        return Column(source, settings, _values.codec_for(hint), optional)
    if source.init and not _has_default(source):
        raise TypeError("an ignored field needs a default")
    return None


def _has_default(source: dataclasses.Field[Any]) -> bool:
    return source.default is not MISSING or source.default_factory is not MISSING


def _times(entity: Entity) -> dict[str, Any]:
    present = {field.name: value for field, value in entity.ListFields()}
    return {name: present[name].ToDatetime(UTC) if name in present else None for name in _TIMES}


def _assign(obj: Model, values: Mapping[str, object]) -> None:
    for attribute, value in values.items():
        setattr(obj, attribute, value)
