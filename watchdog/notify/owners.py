"""Tells the operators, once, of an owner whose own channel takes no messages."""

from collections.abc import Callable

from watchdog.frozen import replace
from watchdog.model import Alert
from watchdog.model.delivery import Delivery
from watchdog.model.facts import OwnerUnreachable
from watchdog.model.subject import WATCHDOG
from watchdog.notify.destination import ChannelRefused, is_of_channel
from watchdog.store.metadata import Metadata

_TOLD = "unreachable owners"
# An owner's channel that has taken nothing for this long, for a reason of its own, counts as refused.
PATIENCE_SECONDS = 86400


def is_unreachable(delivery: Delivery, error: Exception, now: float) -> bool:
    """Whether a failed delivery is an owner's copy that is not worth another try."""
    if not delivery.progress.recipient.owner or not is_of_channel(error):
        return False
    overdue = delivery.progress.error is not None and now - delivery.alert.time > PATIENCE_SECONDS
    return overdue or isinstance(error, ChannelRefused)


class UnreachableOwners:
    """Remembers the channels that the operators have been told of, until a message gets through to one again."""

    def __init__(self, metadata: Metadata, announce: Callable[[Alert], None]) -> None:
        self._metadata = metadata
        self._announce = announce

    def refused(self, delivery: Delivery, why: str, now: float) -> None:
        key, told = _key(delivery), self._metadata.get(_TOLD, list[str]())
        if key not in told:
            self._metadata.set(_TOLD, [*told, key])
            facts = OwnerUnreachable(delivery.progress.recipient.owner or "", delivery.destination, why)
            self._announce(Alert(now, replace(WATCHDOG, id=key, lineage=key), facts, since=now))

    def reached(self, delivery: Delivery) -> None:
        key, told = _key(delivery), self._metadata.get(_TOLD, list[str]())
        if key in told:
            self._metadata.set(_TOLD, [each for each in told if each != key])


def _key(delivery: Delivery) -> str:
    return f"{delivery.destination}/{delivery.progress.recipient.channel}"
