"""The fleet in a few lines, for a phone. It says what the open alerts say, whatever one sample shows."""

from collections.abc import Callable

from watchdog.model import Alert, Condition
from watchdog.reports import fleet_summary
from watchdog.reports.fleet_summary import Row
from watchdog.store import open_alerts
from watchdog.store.reader import StateReader
from watchdog.text import clean, dollars, gpus, source_name, span, when
from watchdog.wording import conditions
from watchdog.wording.alerts import word

_MOST_ROWS = 20
_MOST_OTHER_ALERTS = 6
_MARKS = {"loud": " 🚨", "quiet": " ⚠️"}
# Together they leave room in one message for the rows.
_LONGEST_ERROR = 250

Clock = Callable[[float], str]


def lines(reader: StateReader, now: float, at: Clock, *, with_errors: bool) -> list[str]:
    """An error can name hosts and accounts, and only the operators can act on it."""
    rows = fleet_summary.named(fleet_summary.worst_first(reader.workload_rows()))
    failing = [lane for lane in reader.metadata("lanes") or [] if not lane["ok"]]
    swept = reader.metadata("swept")
    others = [each for each in open_alerts.beyond_the_fleet(reader) if not is_of_a_listing(each, failing)]
    others.sort(key=lambda alert: (not alert.loud, -(alert.wasted_usd or 0), alert.time))
    left_out = [bool(conditions.announced(row)) for row in rows[_MOST_ROWS:]]
    left_out += [True] * len(others[_MOST_OTHER_ALERTS:])
    steady = [row | {"state": conditions.steady_state(row)} for row in rows]
    return [
        fleet_summary.summary(steady, whole=not failing and not others),
        *(
            f"Cannot list {source_name(lane['lane'], lane['name'])}"
            + (f": {clean(lane['error'], _LONGEST_ERROR)}" if with_errors else ".")
            for lane in failing
        ),
        *(f"{word(alert).headline} (as of {at(alert.time)})" for alert in others[:_MOST_OTHER_ALERTS]),
        *(_line(row, at) for row in rows[:_MOST_ROWS]),
        *(
            [f"… and {len(left_out)} more" + when(any(left_out), f", {sum(left_out)} with an open alert")]
            if left_out
            else ()
        ),
        f"Last sweep {span(max(0, now - swept['epoch']))} ago." if swept else "No sweep has finished yet.",
    ]


def is_of_a_listing(alert: Alert, failing: list[Row]) -> bool:
    """Whether a line "Cannot list" says it already."""
    subject = alert.subject
    is_source = alert.condition is Condition.BLIND_SPOT and subject.type == "source"
    return is_source and any((lane["lane"], lane["name"]) == (subject.lane, subject.name) for lane in failing)


def _line(row: Row, at: Clock) -> str:
    said = "; ".join(map(_condition, conditions.holding(row))) or fleet_summary.shown_state(row)
    said += when(conditions.has_idle_holder(row), f" ({row['reason']})")
    said += when(conditions.is_at_odds(row), f" (its latest sample: {row['state']})")
    notes = [conditions.clearing(each) for each in conditions.announced(row) if each["clearing"]]
    notes += [f"snoozed until {at(row['snoozed_until'])}"] if row["snoozed_until"] else ()
    notes += ["ignored"] if row["ignored"] else ()
    return f"• {row['name']}: {gpus(row['gpu_count'], row['gpu_type'])} {', '.join([said, *notes])}"


def _condition(each: Row) -> str:
    time = when(each["seconds"], f" for {span(each['seconds'])}")
    cost = f", {dollars(each['wasted_usd'])}" if each["wasted_usd"] else ""
    return conditions.words_of(each).phrase + time + cost + _MARKS.get(each["alert"], "")
