"""Whose alert it is, on a host that several people share."""

from collections.abc import Mapping

from watchdog.model import Condition
from watchdog.model.facts import Facts, Hang, Idle, LowUse, PartialIdle, Resolved


def holder_of(
    facts: Facts | Resolved, holders: Mapping[Condition, str]
) -> tuple[str | None, dict[Condition, str]]:
    """Returns the one user who holds an alert's cards, and the holder of each open alert after it.

    A resolution goes to whoever had the alert.
    """
    others = {condition: user for condition, user in holders.items() if condition is not facts.condition}
    match facts:
        case Resolved():
            return holders.get(facts.condition), others
        case Idle(cards=cards) | PartialIdle(idle=cards) | LowUse(held=cards) | Hang(held=cards):
            if cards and len(set(cards.users)) == 1 and (user := cards.users[0]):
                return user, others | {facts.condition: user}
    return None, others
