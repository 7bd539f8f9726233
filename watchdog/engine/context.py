"""What the parts of the engine share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from watchdog.engine.records import Output
from watchdog.model import Listing, Source
from watchdog.policy.silences import Silence
from watchdog.policy.thresholds import Rulebook


@dataclass
class Context:
    """The settings in force, the latest listings, and the output that has not been handed out yet."""

    rules: Rulebook = field(default_factory=Rulebook)
    sources: dict[str, Source] = field(default_factory=dict)
    sample_every: float = 60
    discover_every: float = 120
    listings: dict[str, Listing] = field(default_factory=dict)
    """The latest of each source that has been tried since the settings came."""
    silences: Mapping[str, Sequence[Silence]] = field(default_factory=dict)
    output: list[Output] = field(default_factory=list)

    def is_snoozed(self, lineage: str) -> bool:
        return any(each.condition is None for each in self.silences.get(lineage, ()))

    def is_fully_listed(self, lane: str) -> bool:
        """Whether the latest listing of every source of a lane was whole."""
        return all(
            key in self.listings and self.listings[key].is_whole
            for key, source in self.sources.items()
            if source.lane == lane
        )
