"""Keeps a channel calm: which waiting alerts are outdated, which go next, and which go as one message."""

import math
from collections.abc import Sequence
from datetime import datetime

from watchdog.config.schema import AudienceTable, DestinationTable
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Delivery
from watchdog.notify.destination import LIST_LENGTH, Grouping
from watchdog.wording.batches import (
    LATE_SECONDS,
    MOST_SINGLES,
    bills_on,
    hourly_cost,
    how_many_fit,
    word_batch,
)
from watchdog.wording.message import Message

# A mail with this many lines is some 100 kB, which is where mail readers start to cut.
MOST_IN_A_SWEEP = 500
# In quiet hours, a cloud machine with this many GPUs and no known price is taken to be costly.
COSTLY_GPUS = 4


def outdated(waiting: Sequence[Delivery], now: float) -> list[Delivery]:
    """Returns those that an outage held up until a later alert of their episode came to say more.

    A loud one gives way only to another, or to the end, since the episode would otherwise never ring.
    """
    last = {each.alert.episode: each for each in waiting}
    last_loud = {each.alert.episode: each for each in waiting if each.alert.loud or each.alert.final}
    return [
        each
        for each in waiting
        if _is_late(each, now) and (last_loud if each.alert.loud else last)[each.alert.episode] is not each
    ]


def overtaken(waiting: Sequence[Delivery], now: float) -> list[Delivery]:
    """Returns the ends of quiet episodes that an outage held up until the same condition had come again."""
    last = {each.alert.episode[:2]: each for each in waiting}
    return [
        each
        for each in waiting
        if each.alert.kind is Kind.RESOLVED
        and _is_late(each, now)
        and not (each.progress.replaces_loud or each.may_be_known)
        and last[each.alert.episode[:2]] is not each
    ]


def next_batch(waiting: Sequence[Delivery], grouping: Grouping = Grouping.STORMS) -> list[Delivery]:
    """Returns what goes in the next message. For people, loud goes before quiet, but an episode stays in order."""
    if grouping is Grouping.NONE:
        return [waiting[0]]
    if grouping is Grouping.STATE:
        return list(waiting)
    firsts = list({each.alert.episode: each for each in reversed(waiting)}.values())
    if grouping is Grouping.SWEEPS:
        return sorted(costliest_first(firsts), key=lambda each: not each.alert.loud)[:MOST_IN_A_SWEEP]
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
    """Whether a message with these alerts makes a sound."""
    return may_disturb([alert for alert in alerts if alert.loud], table, now)


def may_disturb(alerts: Sequence[Alert], table: DestinationTable, now: float) -> bool:
    """Whether these alerts may get someone's attention: in quiet hours, only if they are costly."""
    if not isinstance(table, AudienceTable) or not is_quiet(table, now):
        return bool(alerts)
    floor = table.ring_above_usd_per_hour
    return floor is not None and sum(map(_feared_cost, alerts)) > floor


def is_quiet(table: DestinationTable, now: float) -> bool:
    if not isinstance(table, AudienceTable) or table.quiet_hours is None:
        return False
    start, end = table.quiet_hours
    local = datetime.fromtimestamp(now, table.zone).time()
    return start <= local < end if start <= end else not end <= local < start


def _feared_cost(alert: Alert) -> float:
    """Returns the hourly cost, or no end of it for a large cloud machine whose price is not known."""
    subject = alert.subject
    # Every workload of a cluster has that label. A cloud machine may have it too, but then also a console.
    rented = not subject.own_hardware and (subject.link or "cluster" not in subject.labels)
    large = (subject.gpu_count or 0) >= COSTLY_GPUS
    return (
        math.inf
        if rented and large and subject.usd_per_hour is None and bills_on(alert)
        else hourly_cost(alert)
    )


def _is_late(delivery: Delivery, now: float) -> bool:
    return delivery.progress.held_up or now - delivery.alert.time > LATE_SECONDS
