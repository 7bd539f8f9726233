"""The half of the page that shows the present: the fleet, the open alerts and the blind spots."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from watchdog.frozen import replace
from watchdog.model import Alert, Condition
from watchdog.policy.gaps import patience
from watchdog.reports import fleet_summary
from watchdog.reports.brief_status import is_of_a_listing
from watchdog.reports.fleet_summary import Row
from watchdog.reports.page.timeline import Timeline, timelines
from watchdog.store.reader import StateReader
from watchdog.text import clean, count, span, when
from watchdog.wording import conditions
from watchdog.wording.alerts import word
from watchdog.wording.message import plain_line

_BLIND = (Condition.BLIND_SPOT, Condition.UNOBSERVABLE, Condition.UNREADABLE_JOBS, Condition.RUN_UNREADABLE)
_WASTEFUL = ("idle", "hung", "partial", "fault")
_MOST_ALERTS = 200
_MOST_TIMELINES = 6


class Open(NamedTuple):
    """The latest alert of an episode that has not ended."""

    alert: Alert
    title: str
    cause: str


class Alerts(NamedTuple):
    """The loudest and dearest of some open alerts, and how many there are in all."""

    shown: list[Open]
    number: int


class Present(NamedTuple):
    """What the page shows of this moment."""

    now: float
    warnings: list[str]
    """Why the rest may be out of date, or not have been told to anyone."""
    summary: str
    workloads: list[Row]
    alerts: Alerts
    blind: Alerts
    unlisted: list[Row]
    """The sources whose latest listing failed."""
    timelines: list[Timeline]


def look_at(reader: StateReader, alerts: list[Alert], now: float, *, is_running: bool) -> Present:
    rows = [*map(_steady, fleet_summary.named(fleet_summary.worst_first(reader.workload_rows())))]
    lanes = reader.metadata("lanes")
    unlisted = [lane for lane in lanes or () if not lane["ok"]]
    blind = [each for each in alerts if each.condition in _BLIND and not is_of_a_listing(each, unlisted)]
    wasteful = [row for row in rows if row["gpu_count"] and (row["state"] in _WASTEFUL or row.get("low_use"))]
    return Present(
        now,
        list(_warnings(reader, now, is_running)),
        fleet_summary.summary(rows, whole=lanes is not None and not unlisted and not blind),
        rows,
        _worded(each for each in alerts if each.condition not in _BLIND),
        _worded(blind),
        unlisted,
        timelines(reader, wasteful[:_MOST_TIMELINES], now),
    )


def _steady(row: Row) -> Row:
    """Returns a row that says what its open alerts say, whatever one sample shows, and for how long that has held."""
    held = [(conditions.words_of(each).phrase, each["seconds"]) for each in conditions.holding(row)]
    reason = when(conditions.is_at_odds(row), "its latest sample: ") + row["reason"]
    state = fleet_summary.shown_state(row | {"state": conditions.steady_state(row)})
    return row | {"state": state, "reason": reason, "held": held or [(state, row["idle_seconds"])]}


def _warnings(reader: StateReader, now: float, is_running: bool) -> Iterator[str]:
    if not is_running:
        yield "No daemon is running, so nothing is being watched."
    if not (swept := reader.metadata("swept")):
        yield "No sweep has finished yet."
    elif (age := now - swept["epoch"]) > patience(swept["every"]):
        yield f"The last sweep was {span(age)} ago, so the fleet may have changed."
    waiting, why = reader.undelivered()
    if why:
        yield f"{count(waiting, 'alert')} not delivered yet. The status command says why."
    if unreadable := reader.unreadable():
        yield f"{count(unreadable, 'stored record')} cannot be read, so something may be missing here."


def _worded(alerts: Iterable[Alert]) -> Alerts:
    ranked = sorted(alerts, key=lambda alert: (not alert.loud, -(alert.wasted_usd or 0), -alert.gpu_hours))
    messages = [(alert, word(_with_short_name(alert))) for alert in ranked[:_MOST_ALERTS]]
    return Alerts([Open(alert, plain_line(said.title), said.cause) for alert, said in messages], len(ranked))


def _with_short_name(alert: Alert) -> Alert:
    return replace(alert, subject=replace(alert.subject, name=clean(alert.subject.name, 60)))
