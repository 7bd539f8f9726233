"""Validates a provider's rows one by one, so that a malformed row hides no other."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from watchdog.errors import WatchdogError
from watchdog.model import EVERYTHING
from watchdog.text import clean

T = TypeVar("T")


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


def _address(text: str) -> str:
    if not re.fullmatch(r"[\w:][\w.:-]*", text, re.ASCII):
        raise ValueError
    return text


Text = Annotated[str, AfterValidator(clean)]
Address = Annotated[Text, AfterValidator(_address)]
"""A host name or IP address, which ssh cannot take for an option."""
IfValid = Annotated[T | None, WrapValidator(_or_none)]
"""A field that a row can do without, so a malformed value counts as none."""


class Row(BaseModel):
    """Base class of an object from a provider's API. Undeclared fields, secrets among them, are dropped."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class SnakeRow(Row):
    """A row of an API whose field names are in snake case."""

    model_config = ConfigDict(alias_generator=None)


R = TypeVar("R", bound=Row)


def read(kind: type[R], data: object, what: str) -> R:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        # pydantic's own text would quote the input.
        where = ".".join(map(str, error.errors()[0]["loc"])) or "shape"
        raise WatchdogError(f"{what} came with an unexpected {where}. The API may have changed.") from None


def read_each(
    kind: type[R], rows: Iterable[object], what: str, lane: str, key: str = "id", scope: str = EVERYTHING
) -> tuple[list[R], dict[str, str]]:
    """Returns the machines that can be read, and a listing's `errors` for the rest.

    A machine's lineage is its lane and its field `key`. A row without one could be any machine of its `scope`.
    """
    good, errors = {}, {}
    for row in rows:
        lineage = f"{lane}:{row[key]}" if isinstance(row, dict) and row.get(key) else scope
        try:
            good[lineage] = read(kind, row, what)  # A list that shifts between two pages has a row twice.
        except WatchdogError as error:
            errors[lineage] = str(error)
    return list(good.values()), errors
