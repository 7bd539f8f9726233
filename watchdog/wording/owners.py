"""Words the alert about an owner who cannot be written to."""

from watchdog.model.facts import OwnerUnreachable
from watchdog.wording.message import Message, Strong


def unreachable(facts: OwnerUnreachable) -> Message:
    return Message(
        "📪",
        [Strong(facts.owner), f" cannot be reached through {facts.destination}"],
        [[facts.error]],
        "Pass their alerts on until that is fixed. Each new one is still tried, but this is said only once.",
        cause=facts.error,
    )
