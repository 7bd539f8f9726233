"""Validates a provider's rows one by one, so that a malformed row hides no other."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from watchdog.errors import WatchdogError
from watchdog.text import clean

Text = Annotated[str, AfterValidator(clean)]


class Row(BaseModel):
    """Base class of an object from a provider's API. Undeclared fields, secrets among them, are dropped."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


R = TypeVar("R", bound=Row)


def read(kind: type[R], data: object, what: str) -> R:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        # pydantic's own text would quote the input.
        where = ".".join(map(str, error.errors()[0]["loc"])) or "shape"
        raise WatchdogError(f"{what} came with an unexpected {where}. The API may have changed.") from None
