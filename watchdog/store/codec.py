"""The means to declare how a dataclass is stored as JSON. `store.forms` has the declarations.

A form names each key on disk and its type, so that nothing reaches the disk just because a class has it.
"""

import dataclasses
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic_core import CoreSchema, SchemaSerializer, SchemaValidator
from pydantic_core import core_schema as schemas

T = TypeVar("T")

TEXT = schemas.str_schema()
NUMBER = schemas.float_schema()
WHOLE = schemas.int_schema()
FLAG = schemas.bool_schema()
WHOLE_OR_TEXT = schemas.union_schema([WHOLE, TEXT])


class HeldIn(NamedTuple):
    """A key whose value a field of another name holds. This is how a field is renamed and its key is not."""

    field: str
    type: "Type"


class Form(Generic[T]):
    """The stored form of one dataclass: a JSON object with the given keys.

    It refuses to be made unless the keys and the class's fields match one to one. A key that is absent from a
    stored record takes its field's default, and one that is not known is ignored.
    """

    def __init__(self, cls: type[T], /, **keys: "Type | HeldIn") -> None:
        self.cls = cls
        self.keys = {
            key: each if isinstance(each, HeldIn) else HeldIn(key, each) for key, each in keys.items()
        }
        fields = {each.name: each for each in dataclasses.fields(cls)}  # type: ignore[arg-type]
        if unmatched := fields.keys() ^ {each.field for each in self.keys.values()}:
            raise TypeError(f"{cls.__name__} and its stored form differ in {', '.join(sorted(unmatched))}")
        arguments = [
            schemas.dataclass_field(
                name,
                _with_default(_schema(type_), fields[name]),
                validation_alias=key,
                serialization_alias=key,
            )
            for key, (name, type_) in self.keys.items()
        ]
        self.schema: CoreSchema = schemas.dataclass_schema(
            cls,
            schemas.dataclass_args_schema(cls.__name__, arguments),
            [each["name"] for each in arguments],
            slots="__slots__" in vars(cls),
        )

    def dump(self, value: T) -> str:
        return self._serializer.to_json(value, by_alias=True).decode()

    def load(self, text: str | bytes) -> T:
        """Raises `ValueError` for a record that does not have this form."""
        value: T = self._validator.validate_json(text)
        return value

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        return SchemaSerializer(self.schema)

    @cached_property
    def _validator(self) -> SchemaValidator:
        return SchemaValidator(self.schema)


Type = CoreSchema | Form[Any]


def optional(type_: Type) -> CoreSchema:
    return schemas.nullable_schema(_schema(type_))


def list_of(type_: Type) -> CoreSchema:
    """A JSON array, which is a tuple in memory."""
    return schemas.tuple_schema([_schema(type_)], variadic_item_index=0)


def map_of(type_: Type, keys: CoreSchema = TEXT) -> CoreSchema:
    return schemas.dict_schema(keys, _schema(type_))


def choice(*texts: str) -> CoreSchema:
    return schemas.literal_schema(list(texts))


def member_of(enum: type[StrEnum]) -> CoreSchema:
    return schemas.enum_schema(enum, list(enum), sub_type="str")


def row(make: Callable[..., Any], *types: Type) -> CoreSchema:
    """A JSON array of fixed length, which `make` turns into a tuple of some kind."""
    cells = schemas.tuple_schema([_schema(each) for each in types])
    return schemas.no_info_after_validator_function(lambda values: make(*values), cells)


def one_of(forms: Mapping[str, Form[Any]]) -> CoreSchema:
    """An object of any of these forms, with the key `type` to say which."""
    tags = {form.cls: tag for tag, form in forms.items()}

    def load(value: object) -> object:
        if not isinstance(value, dict) or str(value.get("type")) not in forms:
            raise ValueError("its type is not known")
        return forms[value["type"]]._validator.validate_python(value)

    def dump(value: object) -> dict[str, Any]:
        tag = tags[type(value)]
        return {"type": tag, **forms[tag]._serializer.to_python(value, mode="json", by_alias=True)}

    return schemas.no_info_plain_validator_function(
        load, serialization=schemas.plain_serializer_function_ser_schema(dump)
    )


def later(form: Callable[[], Form[Any]]) -> CoreSchema:
    """An object of a form that is not made yet, because it contains itself."""
    return schemas.no_info_plain_validator_function(
        lambda value: form()._validator.validate_python(value),
        serialization=schemas.plain_serializer_function_ser_schema(
            lambda value: form()._serializer.to_python(value, mode="json", by_alias=True)
        ),
    )


def _schema(type_: Type) -> CoreSchema:
    return type_.schema if isinstance(type_, Form) else type_


def _with_default(schema: CoreSchema, field: dataclasses.Field[Any]) -> CoreSchema:
    if field.default_factory is not dataclasses.MISSING:
        return schemas.with_default_schema(schema, default_factory=field.default_factory)
    if field.default is not dataclasses.MISSING:
        return schemas.with_default_schema(schema, default=field.default)
    return schema
