"""What a lane declares of itself."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from watchdog.config.load import Config
from watchdog.config.schema import LaneTable
from watchdog.findings import Findings
from watchdog.lanes import Lane

if TYPE_CHECKING:  # Reading the config loads every spec, and should load no SSH library.
    from watchdog.transport.pool import Pool


class _Client(Protocol):
    """Anything that has to be closed."""

    async def aclose(self) -> None: ...


T = TypeVar("T", bound=LaneTable)
C = TypeVar("C", bound=_Client)


@dataclass(frozen=True)
class LaneContext:
    """What a lane is given when it is opened."""

    config: Config
    pool: "Pool"
    stack: AsyncExitStack
    cluster_nodes: dict[str, frozenset[str]] = field(default_factory=dict)
    """The names of each cluster's nodes as they were last listed, which all sources share."""

    def closing(self, client: C) -> C:
        """Has a client closed when the config is replaced or the command ends."""
        self.stack.push_async_callback(client.aclose)
        return client


@dataclass(frozen=True)
class LaneSpec(Generic[T]):
    """A lane's module has one of these as `SPEC`."""

    table: type[T]
    """Its settings."""
    title: str
    """Its name in messages."""
    open: Callable[[T, LaneContext], Lane]
    """Makes the lane for one table. It imports what the lane needs, so that other commands need not."""
    starter: str
    """The table that `init` writes. `{value}` is what the user gave, and `{host}` the host in that."""
    example: str = ""
    """Stands in for a value that was not given. If it is empty too, only the starter's first line is written."""
    doctor: Callable[[T, Lane, Findings], Awaitable[None]] | None = None
    """Checks of its own. `doctor` lists and samples every lane anyway."""
    listed_as: str | None = None
    """Set where each table is a workload and not a source. It names the one source that they make together."""
