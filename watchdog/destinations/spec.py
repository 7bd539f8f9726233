"""What a destination declares of itself."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from watchdog.config.load import Config
from watchdog.config.schema import DestinationTable
from watchdog.findings import Findings

if TYPE_CHECKING:  # Reading the config loads every spec, and should load little else.
    from watchdog.notify.destination import Destination
    from watchdog.store.store import Store

T = TypeVar("T", bound=DestinationTable)


@dataclass(frozen=True)
class DestinationContext:
    """What a destination is given when it is opened."""

    config: Config
    store: "Store"
    stack: AsyncExitStack
    """Closes what the destination opens, when its config is replaced or the daemon ends."""
    kept: dict[str, Any]
    """The destination's own, for what must outlast a reload."""


@dataclass(frozen=True)
class DestinationSpec(Generic[T]):
    """A destination's module has one of these as `SPEC`."""

    table: type[T]
    """Its settings."""
    open: Callable[[T, DestinationContext], "Destination"]
    doctor: Callable[[T, Config, Findings, bool], Awaitable[None]]
    """Checks one table. If the last argument is true, it also sends `wording.alerts.example`."""
    starter: str
    """The table that `init` writes."""
    suggestion: Callable[[], str] | None = None
    """Set for a destination that `init` writes unasked. It says how to add it to a config that has none."""
