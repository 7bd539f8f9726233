"""What followed the alerts about waste. These are facts: nobody knows what would have happened without them."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from watchdog.model import Condition, Outcome
from watchdog.reports.period import Period
from watchdog.store.reader import StateReader

_WASTE = (
    Condition.IDLE,
    Condition.CRASH_LOOP,
    Condition.PARTIAL_IDLE,
    Condition.HANG,
    Condition.LOW_USE,
    Condition.UNUSED_RUNS,
    Condition.LINGERING,
)
_WORKING = (Outcome.WORKING, Outcome.CLEARED)
_OVER = (Outcome.ENDED, Outcome.RELEASED, Outcome.LAPSED)
# The facts of these conditions have the condition's name as their type. Resolutions have a field for it.
_ALERTS = """
    SELECT lineage, raised, CASE WHEN json_valid(alert) THEN json_extract(
        alert, '$.facts.condition', '$.facts.type', '$.since',
        '$.facts.outcome', '$.tier', '$.wasted_usd', '$.gpu_hours'
    ) END FROM alerts
    WHERE lineage IN (SELECT lineage FROM alerts WHERE raised >= ? AND raised < ?) ORDER BY lineage, id
"""


class _Told(NamedTuple):
    """One alert of an episode. Only a resolution has an outcome."""

    time: float
    outcome: str | None
    loud: bool
    usd: float | None
    gpu_hours: float


@dataclass
class FollowUp:
    """As `report --json` prints it. From `episodes` on, it is of those that were first announced in the period."""

    raised: int = 0
    loud: int = 0
    episodes: int = 0
    working_again: int = 0
    ended: int = 0
    """The workload ended, or let go of its idle cards."""
    closed_otherwise: int = 0
    """The waste was not seen to end: it took another form, or is no longer watched."""
    open: int = 0
    median_seconds_to_end: float | None = None
    longest_seconds_to_end: float | None = None
    """From the first alert. These and the next three are of the episodes that are `working_again` or `ended`."""
    usd_at_first_alert: float | None = None
    usd_at_end: float | None = None
    unpriced_gpu_hours_at_end: float = 0.0
    wasted_usd: float | None = None
    """What the latest alert of each episode gave, but for low use. It is the figure to hold against the report's."""


def follow_up(reader: StateReader, period: Period) -> FollowUp:
    found, waits = FollowUp(), []
    start, stop = period.since, period.hours.stop * 3600
    for condition, alerts in _episodes(reader, start, stop):
        within = [each for each in alerts if start <= each.time < stop and not each.outcome]
        found.raised += len(within)
        found.loud += sum(each.loud for each in within)
        first, last = alerts[0], alerts[-1]
        if not within or within[0] is not first:
            continue
        found.episodes += 1
        found.working_again += last.outcome in _WORKING
        found.ended += last.outcome in _OVER
        found.open += last.outcome is None
        if condition != Condition.LOW_USE:
            found.wasted_usd = _add(found.wasted_usd, last.usd)
        if last.outcome in (*_WORKING, *_OVER):
            waits.append(max(0.0, last.time - first.time))
            found.usd_at_first_alert = _add(found.usd_at_first_alert, first.usd)
            found.usd_at_end = _add(found.usd_at_end, last.usd)
            if last.usd is None:
                found.unpriced_gpu_hours_at_end = round(found.unpriced_gpu_hours_at_end + last.gpu_hours, 6)
    found.closed_otherwise = found.episodes - len(waits) - found.open
    if waits:
        found.median_seconds_to_end = round(statistics.median(waits), 1)
        found.longest_seconds_to_end = round(max(waits), 1)
    return found


def _episodes(reader: StateReader, start: float, stop: float) -> Iterator[tuple[str, list[_Told]]]:
    """Yields the condition and the alerts of each episode of waste, of the subjects that had any in the period."""
    for _, rows in groupby(reader.connection.execute(_ALERTS, (start, stop)), itemgetter(0)):
        episodes = defaultdict(list)
        for _, raised, fields in (row for row in rows if row[2]):
            condition, facts, since, outcome, tier, usd, gpu_hours = json.loads(fields)
            if (condition := condition or facts) in _WASTE:
                episodes[condition, since].append(
                    _Told(raised, outcome, tier != "quiet", usd, gpu_hours or 0)
                )
        yield from ((condition, alerts) for (condition, _), alerts in episodes.items())


def _add(total: float | None, usd: float | None) -> float | None:
    return total if usd is None else round((total or 0) + usd, 4)
