"""Keeps a chat calm: which waiting messages are outdated, which go next, and which go as one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from watchdog.config.schema import TelegramTable
from watchdog.frozen import replace
from watchdog.model import Alert, Kind
from watchdog.notify import phrases
from watchdog.notify.markup import Bold, Link, Text, as_plain, dotted
from watchdog.notify.wording import headline, word
from watchdog.store.outbox import Message
from watchdog.text import clean, dollars, span, told_apart, when

# Up to this many alerts of one kind are sent one by one.
MOST_SINGLES = 5
# A message that is later than this says so, because its figures are of its own time.
LATE_SECONDS = 5 * 60
# Of Telegram's 4,096, leaving room for the last lines and for who answered.
_LIST_UNITS = 3300
# A message can have 100 links, and this keeps it well below that.
_LINK_UNITS = 60
_WITH_A_CAUSE = ("unseen", "fault", "outage")
_MOST_CAUSES = 3
BUTTONS = {"on-it": "On it", "snooze:1": "Snooze 1 h", "snooze:8": "Snooze 8 h"}
_ANSWERABLE = ("idle", "loop", "width", "hang", "fault", "unseen", "linger")


def episode_of(alert: Alert) -> tuple[str, str, float]:
    # A crash loop goes through many runs.
    return alert.workload.lineage, alert.topic, alert.since


def outdated(waiting: Sequence[Message], now: float) -> list[Message]:
    """Those that an outage held up until a later message of their episode came to say more."""
    last = {episode_of(message.alert): message for message in waiting}
    return [m for m in waiting if _is_late(m, now) and last[episode_of(m.alert)] is not m]


def overtaken(waiting: Sequence[Message], now: float) -> list[Message]:
    """The ends of quiet episodes that an outage held up until the same trouble had come again."""
    last = {episode_of(message.alert)[:2]: message for message in waiting}
    ends = (m for m in waiting if m.alert.kind is Kind.RESOLVED and _is_late(m, now) and not m.for_loud)
    return [message for message in ends if last[episode_of(message.alert)[:2]] is not message]


def _is_late(message: Message, now: float) -> bool:
    return message.held_up or now - message.alert.time > LATE_SECONDS


def next_parcel(waiting: Sequence[Message]) -> list[Message]:
    """Loud before quiet, but within an episode in order. Costliest first."""
    firsts = list({episode_of(message.alert): message for message in reversed(waiting)}.values())
    urgent = {episode_of(message.alert) for message in waiting if message.alert.loud}
    lead = min(firsts, key=lambda m: (episode_of(m.alert) not in urgent, not m.alert.loud, m.id))
    alike = [m for m in firsts if (m.alert.kind, m.alert.loud) == (lead.alert.kind, lead.alert.loud)]
    if len(alike) <= MOST_SINGLES:
        return [lead]
    alike = costliest_first(alike)
    if lead.alert.topic == "run":
        # Nothing else names a run that has ended, so those that do not fit wait for the next message.
        return alike[: len(_entries(_told_apart([message.alert for message in alike]), _LIST_UNITS))]
    return alike


def costliest_first(parcel: Sequence[Message]) -> list[Message]:
    return sorted(
        parcel,
        key=lambda m: (
            -(m.alert.wasted_usd or 0),
            -hourly(m.alert),
            -(m.alert.workload.gpu_count or 0),
            m.id,
        ),
    )


def hourly(alert: Alert) -> float:
    if alert.topic == "run":
        return 0  # It has ended. If its VM bills on, that is another alert.
    workload = alert.workload
    share = (
        alert.cards / workload.gpu_count
        if alert.topic == "width" and alert.cards and workload.gpu_count
        else 1
    )
    return (workload.usd_per_hour or 0) * share


def text_of(parcel: Sequence[Message], sent: float) -> Text:
    *body, kind = word(parcel[0].alert) if len(parcel) == 1 else _list([message.alert for message in parcel])
    delay = sent - max(message.alert.time for message in parcel)
    late = [[f"Delayed: this is as of {span(delay)} ago."]] if delay >= LATE_SECONDS else []
    return [*body, *late, *([answer] for answer in parcel[0].answers), kind]


def _list(alerts: list[Alert]) -> Text:
    first, over = alerts[0], alerts[0].kind is Kind.RESOLVED
    wasted, rate = sum(alert.wasted_usd or 0 for alert in alerts), sum(map(hourly, alerts))
    icon = headline(first).split()[0]
    total = f", about {dollars(wasted)} {'in all' if over else 'so far'}" if wasted >= 0.01 else ""
    text: Text = [[f"{icon} ", Bold(f"{len(alerts)} {phrases.PLURALS.get(first.kind, 'alerts')}"), total]]
    text.append([f"${rate:,.2f}/h together; the costliest first" if rate and not over else ""])
    alerts = _told_apart(alerts)
    causes = _causes(alerts)
    entries = _entries(alerts, _LIST_UNITS - sum(map(_units, causes)))
    text += [*([line] for line in causes), *entries]
    if rest := len(alerts) - len(entries):
        text.append([f"… and {rest} more, which the log and `gpu-watchdog status` have."])
    return [*(line for line in text if as_plain([line])), [f"[{first.kind}]"]]


def _told_apart(alerts: list[Alert]) -> list[Alert]:
    names = told_apart((alert.workload.name, alert.workload.provider_id) for alert in alerts)
    return [
        replace(a, workload=replace(a.workload, name=name)) for a, name in zip(alerts, names, strict=True)
    ]


def _entries(alerts: list[Alert], room: int) -> Text:
    """A line for each, as far as they fit."""
    entries: Text = []
    for alert in alerts:
        parts = [headline(alert).partition(" ")[2], alert.workload.owner]
        if alert.topic == "run":  # No later message will say these.
            parts += (line for line in alert.lines if not line.startswith("│"))
        line = clean("• " + " · ".join(filter(None, parts)), 400)
        room -= _units(line) + (_LINK_UNITS if alert.link else 0)
        if room < 0:
            break
        entries.append(dotted(line, Link(*alert.link) if alert.link else None))
    return entries


def _causes(alerts: list[Alert]) -> list[str]:
    """Many machines mostly fail for one reason, in words that differ only in their names and numbers."""
    alike = defaultdict(list)
    for alert in alerts:
        if alert.topic in _WITH_A_CAUSE and alert.kind is not Kind.RESOLVED:
            alike[re.sub(r"\S*[0-9]\S*", "", alert.detail)].append(alert)
    commonest = sorted(alike.values(), key=len, reverse=True)[:_MOST_CAUSES]
    return [
        clean(f"Cause, for {first.workload.name}{when(rest, f' and {len(rest)} more')}: {first.detail}", 400)
        for first, *rest in commonest
    ]


def _units(line: str) -> int:
    return len(line.encode("utf-16-le")) // 2 + 1


def keyboard(alert: Alert) -> dict[str, Any]:
    if alert.kind is Kind.RESOLVED or alert.topic not in _ANSWERABLE:
        return {}
    return {
        "reply_markup": {
            "inline_keyboard": [[{"text": text, "callback_data": data} for data, text in BUTTONS.items()]]
        }
    }


def rings(parcel: Sequence[Message], table: TelegramTable, now: float) -> bool:
    if not parcel[0].alert.loud or table.quiet_hours is None:
        return parcel[0].alert.loud
    start, end = table.quiet_hours
    local = datetime.fromtimestamp(now, table.zone).time()
    quiet = start <= local < end if start <= end else not end <= local < start
    floor = table.ring_above_usd_per_hour
    return not quiet or (floor is not None and sum(hourly(message.alert) for message in parcel) > floor)
