"""The stretch of time that a report covers. Totals are kept by the clock hour, so it is made of whole ones."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple


class Period(NamedTuple):
    """Hours since 1970. Both ends are rounded down, so that periods which meet count no hour twice."""

    hours: range
    until: int
    """In epoch seconds. It lies within the last hour if that is still going on."""

    @staticmethod
    def between(since: float, until: float) -> "Period":
        hours = range(int(since // 3600), int(until // 3600))
        return Period(hours, hours.stop * 3600)

    @staticmethod
    def up_to_now(since: float, now: float) -> "Period":
        return Period(range(int(max(0, since) // 3600), int(now // 3600) + 1), int(now))

    @property
    def since(self) -> int:
        return self.hours.start * 3600

    @property
    def previous(self) -> "Period":
        """As long, to the nearest hour, and ending where this one starts."""
        return Period.between(self.since - 3600 * max(1, round((self.until - self.since) / 3600)), self.since)


def calendar(hours: range, unit: Literal["day", "week"]) -> Iterator[tuple[date, range]]:
    """Yields each local day, or each week by its Monday, with those of the hours that end in it."""
    if not hours:
        return
    day = local(hours.start * 3600 + 3599).date()
    day -= timedelta(day.weekday() if unit == "week" else 0)
    while (start := max(hours.start, _first_hour(day))) < hours.stop:
        following = day + timedelta(7 if unit == "week" else 1)
        yield day, range(start, min(hours.stop, _first_hour(following)))
        day = following


def local(epoch: float) -> datetime:
    return datetime.fromtimestamp(epoch, UTC).astimezone()


def _first_hour(day: date) -> int:
    return int(datetime.combine(day, time()).timestamp() // 3600)
