"""A cloud's VMs in any state, the detached runs on them, and the quotas that they hold.

A detached run uploads its log and results to a bucket, writes a marker there, and removes its own VM.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from watchdog.model.workload import Workload

Presence = Literal["starting", "running", "stopping", "halted", "gone", "unknown"]
"""What a listing shows of a VM."""


@dataclass(frozen=True)
class Machine:
    """A VM in any state, with or without GPUs."""

    workload: Workload
    presence: Literal["starting", "running", "stopping", "halted"]
    machine_type: str
    accelerator: str = ""
    cpus: int | None = None
    spot: bool = False
    run_prefix: str | None = None
    """Where its detached run uploads to."""
    preemptible_quota: bool = False
    """It counts against the quotas for preemptible VMs, where its project has those."""

    @property
    def holds_quota(self) -> bool:
        return self.presence != "halted" and self.workload.stage != "queued"


class RunFile(NamedTuple):
    """What a launcher's local file says of a detached run. A part that is not known is empty."""

    prefix: str
    name: str
    project: str
    zone: str


@dataclass(frozen=True)
class RunFiles:
    """What is under a detached run's prefix. A marker is given as the time at which it was written."""

    done: float | None = None
    failed: float | None = None
    exit_code: int | None = None
    exited: float | None = None
    has_log: bool = False
    has_results: bool = False
    results_url: str = ""
    is_empty: bool = False
    """None of a run's files is there."""
    stale: tuple[str, ...] = ()
    """The names of the markers and the log, if they are older than the run."""
    has_stale_log: bool = False
    problem: str | None = None
    """Why the bucket could not be read. Then nothing above is known."""


@dataclass(frozen=True)
class RunLog:
    """What may be shown of a failed run's log."""

    name: str
    url: str
    hint: str | None = None
    """Advice for a known cause that the log shows."""
    tail: tuple[str, ...] = ()
    """Its last lines without their secrets, if the config asks for them."""


@dataclass(frozen=True)
class RunVerdict:
    """What became of a detached run."""

    result: Literal["running", "done", "failed", "vanished", "unknown"]
    presence: Presence
    ended: float | None = None
    past_deadline: bool = False
    """Its VM had reached its time limit, which may be why it vanished."""
    spot: bool = False
    """Its VM could be preempted, which may be why it vanished."""


class QuotaUse(NamedTuple):
    """One quota, and how much of it some VMs hold."""

    metric: str
    region: str | None
    """`None` for a global quota."""
    limit: float | None
    """`None` where the provider does not report it."""
    full: bool
    holders: tuple[tuple[Machine, float], ...]
