"""Words one message for one alert, for many of one kind, or for all that a sweep raised."""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence

from watchdog.frozen import replace
from watchdog.model import Alert, Condition, Kind
from watchdog.text import clean, count, dollars, span, unique_names, when
from watchdog.wording.alerts import word
from watchdog.wording.message import BLANK, Line, Link, Message, Strong, dotted, length, one_each, plain_line
from watchdog.wording.workloads import idle_share

# Up to this many alerts of one kind are each told in full.
MOST_SINGLES = 5
# A message that is later than this says so, because its figures are of its own time.
LATE_SECONDS = 5 * 60
# Chat services limit the links in a message, Telegram to 100. Counting each as this much text keeps well below.
_LINK_LENGTH = 60
_LONGEST_ENTRY = 400
_MOST_CAUSES = 3
_PLURALS = {
    Kind.ADVISORY: "workloads are idle",
    Kind.ESCALATION: "workloads are idle",
    Kind.REMINDER: "workloads are still idle",
    Kind.PARTIAL_IDLE: "workloads have idle GPUs",
    Kind.LOW_USE: "workloads barely use their GPUs",
    Kind.UNUSED_RUNS: "families of runs do not use their GPUs",
    Kind.HANG: "workloads may be hung",
    Kind.FAULT: "GPU faults",
    Kind.UNOBSERVABLE: "workloads are out of sight",
    Kind.LANE_BLIND: "blind spots",
    Kind.RUN_DONE: "runs are done",
    Kind.RUN_FAILED: "runs have failed",
    Kind.RUN_VANISHED: "runs have vanished",
    Kind.RUN_LINGERING: "VMs are lingering",
    Kind.OWNER_UNREACHABLE: "owners cannot be reached",
    Kind.RESOLVED: "alerts are over",
}


def word_batch(alerts: Sequence[Alert], room: int, sent: float, notes: Sequence[str] = ()) -> Message:
    """`room` is the length that a list may take, and `sent` the time at which the message goes out."""
    message = word(alerts[0]) if len(alerts) == 1 else _list(alerts, room)
    delay = sent - max(alert.time for alert in alerts)
    return replace(
        message, footnotes=[when(delay >= LATE_SECONDS, f"Delayed: this is as of {span(delay)} ago."), *notes]
    )


def word_sweep(alerts: Sequence[Alert], sent: float) -> Message:
    """Words alerts of any kinds as one message of any length, under the title of the first."""
    by_kind = defaultdict(list)
    for alert in alerts:
        by_kind[alert.kind, alert.loud].append(alert)
    groups = [
        group
        for alike in by_kind.values()
        for group in ([alike] if alike[MOST_SINGLES:] else ([a] for a in alike))
    ]
    first, *others = [word_batch(group, sys.maxsize, sent) for group in groups]
    if not others:
        return first
    lines = [line for part in (first, *others) for line in (BLANK, *part.all_lines())]
    more = len(alerts) - len(groups[0])
    return Message(first.icon, [*first.title, f" (and {count(more, 'more alert')})"], lines)


def recurrence(times: int, seconds: float) -> str:
    """Returns the note under a message that has been reused for a later episode."""
    return f"This has happened {times} times in {span(max(0, seconds))}."


def how_many_fit(alerts: Sequence[Alert], room: int) -> int:
    """Returns how many of these alerts, from the first on, one list can name."""
    named = with_unique_names(alerts)
    fit = max(1, len(_entries(named, _causes(named), room)))
    # A shorter list can have other causes above it, and longer ones.
    return fit if fit == len(alerts) else how_many_fit(alerts[:fit], room)


def hourly_cost(alert: Alert) -> float:
    """Returns what the trouble in an alert costs for each further hour."""
    return (alert.subject.usd_per_hour or 0) * idle_share(alert) if bills_on(alert) else 0


def bills_on(alert: Alert) -> bool:
    """A run's result costs nothing further. If its VM is still there, that is another alert."""
    return alert.condition not in (Condition.RUN_ENDED, Condition.RUN_UNREADABLE, Condition.UNUSED_RUNS)


def listed_names(alerts: Sequence[Alert], *, job_ids: bool) -> list[str]:
    """Returns each subject's name, with its id if it has a namesake or, with `job_ids`, if its place shows that."""
    subjects = {(alert.subject.name, alert.subject.provider_id): alert.subject for alert in alerts}
    names = dict(zip(subjects, unique_names(subjects), strict=True))
    for (name, key), subject in subjects.items():
        if (
            job_ids
            and key
            and key != name
            and key in subject.place.split()
            and not names[name, key].endswith(f"({key})")
        ):
            names[name, key] += f" ({key})"
    return [names[alert.subject.name, alert.subject.provider_id] for alert in alerts]


def _list(alerts: Sequence[Alert], room: int) -> Message:
    first, over = alerts[0], alerts[0].kind is Kind.RESOLVED
    wasted, rate = sum(alert.wasted_usd or 0 for alert in alerts), sum(map(hourly_cost, alerts))
    total = when(wasted >= 0.01, f", about {dollars(wasted)} {'in all' if over else 'so far'}")
    alerts = with_unique_names(alerts)
    causes = _causes(alerts)
    entries = _entries(alerts, causes, room)
    rest = len(alerts) - len(entries)
    return Message(
        word(first).icon,
        [Strong(f"{len(alerts)} {_PLURALS.get(first.kind, 'alerts')}"), total],
        [
            [when(rate and not over, f"${rate:,.2f}/h together; the costliest first")],
            *one_each(causes),
            *entries,
            [when(rest, f"… and {rest} more, which the log and `gpu-watchdog status` have.")],
        ],
        kind=first.kind,
    )


def with_unique_names(alerts: Sequence[Alert]) -> list[Alert]:
    names = listed_names(alerts, job_ids=alerts[0].loud or alerts[0].final)
    return [replace(a, subject=replace(a.subject, name=name)) for a, name in zip(alerts, names, strict=True)]


def _entries(alerts: Sequence[Alert], causes: Sequence[str], room: int) -> list[Line]:
    """Returns a line for each alert, as far as they fit below the causes."""
    entries: list[Line] = []
    room -= sum(map(length, causes))
    for alert in alerts:
        message = word(alert)
        links = [each for each in message.essentials if isinstance(each, Link)]
        texts = (each for each in message.essentials if isinstance(each, str))
        parts = filter(None, (plain_line(message.title), alert.subject.owner, *texts))
        line = clean("• " + " · ".join(parts), _LONGEST_ENTRY)
        room -= length(line) + _LINK_LENGTH * len(links)
        if room < 0:
            break
        entries.append(dotted(line, *links))
    return entries


def _causes(alerts: Sequence[Alert]) -> list[str]:
    """Many machines mostly fail for one reason, with errors that differ only in their names and numbers."""
    alike = defaultdict(list)
    for alert in alerts:
        if cause := word(alert).cause:
            alike[re.sub(r"\S*[0-9]\S*", "", cause)].append((alert.subject.name, cause))
    commonest = sorted(alike.values(), key=len, reverse=True)[:_MOST_CAUSES]
    return [
        clean(f"Cause, for {name}{when(rest, f' and {len(rest)} more')}: {cause}", _LONGEST_ENTRY)
        for (name, cause), *rest in commonest
    ]
