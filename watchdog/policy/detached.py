"""What became of a run that uploads its log and results, writes a marker, and removes its own VM."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from watchdog.model import Kind, Machine
from watchdog.text import when

# A VM can drop out of one listing and be back in the next.
CONFIRMING_LISTINGS = 3
FINISHED_PHASES = ("done", "failed")

Outcome = Literal["running", "done", "failed", "vanished", "unknown"]
Presence = Literal["starting", "running", "stopping", "halted", "gone", "unknown"]
KINDS = {"done": Kind.RUN_DONE, "failed": Kind.RUN_FAILED, "vanished": Kind.RUN_VANISHED}


@dataclass(frozen=True)
class Files:
    """What is under a run's prefix. A marker is the time at which it was written."""

    done: float | None = None
    failed: float | None = None
    exit_code: int | None = None
    exited: float | None = None
    has_log: bool = False
    has_results: bool = False
    is_empty: bool = False
    """None of a run's files is there."""
    stale: tuple[str, ...] = ()
    """The markers and the log, if they are older than the run."""
    problem: str | None = None
    """Why the bucket could not be read. Then nothing above is known."""


class Finding(NamedTuple):
    outcome: Outcome
    reason: str
    ended: float | None = None


def find(files: Files, presence: Presence, absences: int, machine: Machine | None, now: float) -> Finding:
    """`absences` counts the good listings in a row without the VM. `machine` is as it was last seen."""
    if files.problem:
        return Finding("unknown", files.problem)
    if files.done:
        return Finding("done", "the run is done", files.done)
    if files.failed or files.exit_code:
        code = "" if files.exit_code is None else f" with exit code {files.exit_code}"
        return Finding("failed", f"the run failed{code}", files.failed or files.exited)
    if presence == "unknown":
        return Finding("unknown", "there is no marker, and its VM could not be looked up")
    if presence not in ("gone", "halted"):
        # A VM whose marker could not be uploaded keeps itself, so this one can linger too.
        ended = files.exited if files.exit_code == 0 else None
        code = when(ended, "its exit code is 0, but ")
        return Finding("running", f"{code}there is no marker yet, and its VM is {presence}", ended)
    if files.exit_code == 0:
        return Finding("done", "the run ended with exit code 0, but its marker is missing", files.exited)
    if absences < CONFIRMING_LISTINGS:
        return Finding("unknown", f"its VM seems to be {presence}, which is not confirmed yet")
    causes = []
    if machine and machine.workload.deadline and now >= machine.workload.deadline:
        causes.append("It had reached its time limit.")
    if machine and machine.spot:
        causes.append("It was a spot VM, and may have been preempted.")
    return Finding("vanished", " ".join([f"its VM is {presence}, with no marker or exit code.", *causes]))
