"""Keeps a channel calm: which waiting alerts are outdated, which go next, and which go as one message."""

from collections.abc import Sequence
from datetime import datetime

from watchdog.config.schema import AudienceTable, DestinationTable
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Delivery
from watchdog.notify.destination import LIST_LENGTH
from watchdog.wording.batches import LATE_SECONDS, hourly_cost, how_many_fit, word_batch
from watchdog.wording.message import Message

# Up to this many alerts of one kind are sent one by one.
MOST_SINGLES = 5


def outdated(waiting: Sequence[Delivery], now: float) -> list[Delivery]:
    """Returns those that an outage held up until a later alert of their episode came to say more."""
    last = {each.alert.episode: each for each in waiting}
    return [each for each in waiting if _is_late(each, now) and last[each.alert.episode] is not each]


def overtaken(waiting: Sequence[Delivery], now: float) -> list[Delivery]:
    """Returns the ends of quiet episodes that an outage held up until the same condition had come again."""
    last = {each.alert.episode[:2]: each for each in waiting}
    ends = (
        e
        for e in waiting
        if e.alert.kind is Kind.RESOLVED and _is_late(e, now) and not e.progress.replaces_loud
    )
    return [each for each in ends if last[each.alert.episode[:2]] is not each]


def next_batch(waiting: Sequence[Delivery]) -> list[Delivery]:
    """Returns what goes in the next message: loud before quiet, but within an episode in order."""
    firsts = list({each.alert.episode: each for each in reversed(waiting)}.values())
    urgent = {each.alert.episode for each in waiting if each.alert.loud}
    lead = min(
        firsts, key=lambda each: (each.alert.episode not in urgent, not each.alert.loud, each.alert_id)
    )
    alike = [e for e in firsts if (e.alert.kind, e.alert.loud) == (lead.alert.kind, lead.alert.loud)]
    if len(alike) <= MOST_SINGLES:
        return [lead]
    alike = costliest_first(alike)
    if any(each.alert.loud or each.alert.final or each.progress.replaces_loud for each in alike):
        # These must all be named, so those that do not fit wait for the next message.
        return alike[: how_many_fit([each.alert for each in alike], LIST_LENGTH)]
    return alike


def costliest_first(batch: Sequence[Delivery]) -> list[Delivery]:
    def cheapness(each: Delivery) -> tuple[float, ...]:
        alert = each.alert
        return -(alert.wasted_usd or 0), -hourly_cost(alert), -(alert.subject.gpu_count or 0), each.alert_id

    return sorted(batch, key=cheapness)


def message_for(batch: Sequence[Delivery], sent: float) -> Message:
    return word_batch([each.alert for each in batch], LIST_LENGTH, sent, batch[0].progress.notes)


def rings(alerts: Sequence[Alert], table: DestinationTable, now: float) -> bool:
    """Whether a message with these alerts makes a sound: loud ones do, except in quiet hours unless costly."""
    if not alerts or not alerts[0].loud:
        return False
    if not isinstance(table, AudienceTable) or table.quiet_hours is None:
        return True
    start, end = table.quiet_hours
    local = datetime.fromtimestamp(now, table.zone).time()
    quiet = start <= local < end if start <= end else not end <= local < start
    floor = table.ring_above_usd_per_hour
    return not quiet or (floor is not None and sum(map(hourly_cost, alerts)) > floor)


def _is_late(delivery: Delivery, now: float) -> bool:
    return delivery.progress.held_up or now - delivery.alert.time > LATE_SECONDS
