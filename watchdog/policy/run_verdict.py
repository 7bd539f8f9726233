"""Decides what became of a detached run, from its files and from what a listing shows of its VM."""

from typing import NamedTuple

from watchdog.model import EVERYTHING, Listing, Machine, Presence, RunFiles, RunVerdict

# A VM can drop out of one listing and be back in the next.
CONFIRMING_LISTINGS = 3
# A run file stays until the next launch there. One that is older than this is history, not news.
NEWS_SECONDS = 7 * 86400


class RunQuery(NamedTuple):
    """A detached run whose files are to be read, and what is known of its VM."""

    prefix: str
    presence: Presence
    absences: int
    """The good listings in a row without the VM."""
    machine: Machine | None
    """As it was last seen."""


def locate(prefix: str, name: str, zone: str, listing: Listing) -> tuple[Machine | None, Presence]:
    """Finds a run's VM: by the prefix that it names, else by its own name."""
    named = [m for m in listing.machines if m.run_prefix == prefix] or [
        m
        for m in listing.machines
        if m.workload.name == name and not m.run_prefix and zone in ("", m.workload.scope)
    ]
    if named:
        machine = max(named, key=lambda each: (each.presence != "halted", each.workload.started or 0))
        return machine, machine.presence
    # A row that could not be read may be this VM's.
    hidden = listing.doubted or any(
        scope in (EVERYTHING, zone) or ":" in scope or not zone for scope in listing.errors
    )
    return None, "unknown" if hidden else "gone"


def decide(run: RunQuery, files: RunFiles, now: float) -> RunVerdict:
    _, presence, absences, machine = run
    if files.problem:
        return RunVerdict("unknown", presence)
    if files.done:
        return RunVerdict("done", presence, files.done)
    if files.failed or files.exit_code:
        return RunVerdict("failed", presence, files.failed or files.exited)
    if presence == "unknown":
        return RunVerdict("unknown", presence)
    if presence not in ("gone", "halted"):
        # A VM whose marker could not be uploaded keeps itself, so this one can linger too.
        return RunVerdict("running", presence, files.exited if files.exit_code == 0 else None)
    if files.exit_code == 0:
        return RunVerdict("done", presence, files.exited)
    if absences < CONFIRMING_LISTINGS:
        return RunVerdict("unknown", presence)
    deadline = machine.workload.deadline if machine else None
    return RunVerdict(
        "vanished", presence, None, bool(deadline and now >= deadline), bool(machine and machine.spot)
    )
