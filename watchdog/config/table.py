"""The base class of every table in the config."""

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    """A table of the config file. A key that it does not know is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
