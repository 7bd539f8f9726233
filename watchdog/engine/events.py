"""All that can happen to the engine. A `source` is the key of a configured `Source`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from watchdog.model import (
    Listing,
    Machine,
    QuotaUse,
    RunFile,
    RunFiles,
    RunLog,
    Sample,
    Source,
    Workload,
)
from watchdog.model.facts import Digest, RecordsSetAside, ReloadRefused, StateRestored, StateSetAside
from watchdog.policy.run_verdict import RunQuery
from watchdog.policy.silences import Silence
from watchdog.policy.thresholds import Rulebook


@dataclass(slots=True)
class Configured:
    """These settings are now in force. Whatever belonged to a source that is not among them is let go."""

    rules: Rulebook
    sources: Sequence[Source] = ()
    sample_every: float = 60
    discover_every: float = 120


@dataclass(slots=True)
class Listed:
    """A source was listed. A listing that failed, wholly or in part, says so in its `errors`."""

    source: str
    listing: Listing


@dataclass(slots=True)
class Sampled:
    """Workloads were sampled. The samples are by workload id, and those of one event are of one instant."""

    samples: Mapping[str, Sample]


@dataclass(slots=True)
class Tick:
    """Time has passed. The daemon sends one after each sweep."""


@dataclass(slots=True)
class Silenced:
    """These are all the silences that are now in force, by lineage."""

    silences: Mapping[str, Sequence[Silence]]


@dataclass(slots=True)
class Appeared:
    """One workload is new or has changed. A recording has this and `Departed` in place of listings."""

    source: str
    workload: Workload


@dataclass(slots=True)
class Departed:
    """One workload has ended."""

    workload_id: str
    restarted: bool


@dataclass(slots=True)
class RunsNamed:
    """After a listing of a source with detached runs: the runs that launchers' local files name."""

    source: str
    files: Sequence[RunFile]


@dataclass(slots=True)
class RunRead:
    """The answer to one of `Engine.runs_to_read`."""

    source: str
    run: RunQuery
    files: RunFiles
    log: RunLog | None = None


@dataclass(slots=True)
class MachinesRead:
    """The runs of a listing have been read. `stopping` is `Engine.stopping_machines`, with their sizes."""

    source: str
    stopping: Sequence[Machine] = ()


@dataclass(slots=True)
class QuotasRead:
    """The quotas that `Engine.wasteful_machines` hold. They are not `complete` if some could not be read."""

    source: str
    quotas: Sequence[QuotaUse]
    complete: bool


@dataclass(slots=True)
class StoreChecked:
    """The daemon looked at whether its state is being saved, as it does once in each `interval`."""

    error: str | None
    interval: float


@dataclass(slots=True)
class Announced:
    """The watchdog has something to say of itself, once."""

    facts: StateSetAside | StateRestored | RecordsSetAside | ReloadRefused | Digest


@dataclass(slots=True)
class StoreReplaced:
    """The store may have lost anything, so every record is to be handed out again."""


@dataclass(slots=True)
class Pruned:
    """It is time to forget machines and jobs that are long gone."""


Event = (
    Configured
    | Listed
    | Sampled
    | Tick
    | Silenced
    | Appeared
    | Departed
    | RunsNamed
    | RunRead
    | MachinesRead
    | QuotasRead
    | StoreChecked
    | Announced
    | StoreReplaced
    | Pruned
)
