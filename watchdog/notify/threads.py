"""Ties a message to those that its channel has had: which one it replies to, and which one it replaces."""

from collections.abc import Sequence

from watchdog.model import Kind
from watchdog.model.delivery import Delivery

# A workload's advisories share one message for this long from the first, so it gets at most four in a day.
REUSE_SECONDS = 6 * 3600


def of_episode(delivery: Delivery, told: Sequence[Delivery]) -> list[Delivery]:
    """`told` is what the channel has been sent of the delivery's subject, oldest first."""
    return [each for each in told if each.alert.episode == delivery.alert.episode]


def to_replace(delivery: Delivery, told: Sequence[Delivery], now: float) -> list[Delivery]:
    """Returns all that one earlier message has told of, if this alert is to take its place.

    A lone advisory is replaced by its resolution, so that a short episode leaves one message and not two.
    That is replaced in turn by the next advisory, if it comes soon.
    """
    thread = of_episode(delivery, told)
    alike = [each for each in told if each.alert.condition is delivery.alert.condition]
    if delivery.alert.kind is Kind.RESOLVED:
        return _versions(thread[0], alike) if len(thread) == 1 and _is_lone_advisory(thread[0]) else []
    if thread or not _is_lone_advisory(delivery) or not alike or alike[-1].alert.kind is not Kind.RESOLVED:
        return []
    # If the last end was a message of its own, an edit above it would leave that all-clear as the last word.
    versions = _versions(alike[-1], alike)
    return (
        versions if _is_lone_advisory(versions[0]) and now - versions[0].alert.time <= REUSE_SECONDS else []
    )


def _versions(delivery: Delivery, told: Sequence[Delivery]) -> list[Delivery]:
    return [each for each in told if each.progress.receipt == delivery.progress.receipt]


def _is_lone_advisory(delivery: Delivery) -> bool:
    alert = delivery.alert
    return (
        alert.kind in (Kind.ADVISORY, Kind.PARTIAL_IDLE)
        and not alert.loud
        and not delivery.progress.sent_with
    )
