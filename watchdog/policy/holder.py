"""Whose alert it is, on a host that several people share."""

from collections.abc import Iterable

from watchdog.model.facts import Idle, PartialIdle, Resolved
from watchdog.policy.state import WorkloadState
from watchdog.policy.timer import Due


def holder_after(state: WorkloadState, due: Iterable[Due]) -> str | None:
    """Returns the one user who holds the idle cards of these alerts. A resolution goes to whoever had the alert."""
    holder = state.holder
    for each in due:
        match each.facts:
            case Idle(cards=cards) | PartialIdle(idle=cards) if cards:
                holder = cards.users[0] if len(set(cards.users)) == 1 else None
            case Resolved():
                pass
            case _:
                holder = None
    return holder
