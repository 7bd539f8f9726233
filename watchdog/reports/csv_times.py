"""Reads a CSV file's column of times. What one cell leaves open is settled from all of them."""

import functools
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import Literal

from watchdog.reports.csv_cells import number

DateOrder = Literal["day-first", "month-first"]

_DAY = 86400
_LATEST = 253_402_214_400
# Seconds since 1970 stay below this until the year 5138, so a larger number is in ms, µs or ns.
_MOST_SECONDS = 1e11
# A spreadsheet counts days from the end of 1899. These are 1970, and the years from 2000 to 2099.
_SERIAL_EPOCH = 25569
_SERIALS = (36526, 73051)
_ISO = re.compile(r"[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}|[0-9]{8}T")
_COMPACT = re.compile(r"(20[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9])((?:[0-2][0-9][0-5][0-9](?:[0-5][0-9])?)?)")
_DAY_AND_MONTH = re.compile(
    r"(?<![0-9:.,/-])([0-9]{1,2})([./-]) ?([0-9]{1,2})\2 ?(?:[0-9]{4}|[0-9]{2})(?![0-9])"
)
_PAST_THE_HOUR = re.compile(r"(?<=[0-9]):([0-5][0-9])(?::([0-5][0-9](?:[.,][0-9]+)?))?(?![0-9:])")
_WRITE = "Write it like 2026-12-25T09:30:00Z, or as epoch seconds."


class UnclearTime(ValueError):
    """The column as a whole does not settle this cell. The text continues `time "value"`."""

    def __init__(self, cell: str, message: str) -> None:
        super().__init__(message)
        self.cell = cell


class TimeColumn:
    """Takes the cells of one file as they come. A time with no zone is UTC."""

    def __init__(self, order: DateOrder | None = None) -> None:
        self._order = order
        self._dates: dict[str, tuple[float | None, float | None]] = {}
        """Dates such as 01/02/2026: each read with the day first, and with the month first."""
        self._numbers: dict[str, float] = {}
        """Numbers that can be a spreadsheet's days, or seconds."""
        self._has_other_seconds = False

    def take(self, cell: str) -> float | str:
        """Returns epoch seconds, or else the cell itself, which `settle` will have the time for."""
        if len(text := cell.strip()) == 10 and text.isascii() and text.isdecimal():
            return float(text)  # Nearly every file has these.
        if (moment := _iso(text)) is not None:
            return moment
        if (value := _count(text)) is not None:
            if _SERIALS[0] <= value < _SERIALS[1]:
                self._numbers[cell] = value
                return cell
            self._has_other_seconds |= value < 1e9
            return value
        if not (found := _DAY_AND_MONTH.search(text)):
            return _spelt(text)
        one, _, other = found.groups()
        day_first, month_first = (
            _spelt(text, day_first=first) if int(month) <= 12 else None
            for first, month in ((True, other), (False, one))
        )
        if day_first is None and month_first is None:
            raise ValueError(f"is not a date. {_WRITE}")
        self._dates[cell] = day_first, month_first
        return cell

    def settle(self) -> dict[str, float]:
        """Returns the time of each cell that `take` left open. Raises `UnclearTime`."""
        return self._settle_dates() | self._settle_numbers()

    def _settle_dates(self) -> dict[str, float]:
        day_first, month_first = (
            {cell: at for cell, both in self._dates.items() if (at := both[side]) is not None}
            for side in (0, 1)
        )
        readings: dict[DateOrder, dict[str, float]] = {"day-first": day_first, "month-first": month_first}
        order = self._order or max(readings, key=lambda each: len(readings[each]))
        if odd := next((cell for cell in self._dates if cell not in readings[order]), None):
            said = "--dates says" if self._order else "other rows are"
            raise UnclearTime(odd, f"is not {order}, as {said}. Write all dates one way.")
        if self._order or len(day_first) != len(month_first) or day_first == month_first:
            return readings[order]
        # Rows that run on past midnight would, read the wrong way, leap by a month.
        right, wrong = sorted(readings.values(), key=lambda each: _longest_gap(each.values()))
        if _longest_gap(right.values()) <= _DAY and _longest_gap(wrong.values()) > 26 * _DAY:
            return right
        cell = next(cell for cell in day_first if day_first[cell] != month_first[cell])
        one, other = (datetime.fromtimestamp(each[cell], UTC) for each in readings.values())
        raise UnclearTime(
            cell,
            f"is not a time that can be read one way only: {one.day} {one:%B} or {other.day} {other:%B}. "
            "Add --dates day-first or --dates month-first.",
        )

    def _settle_numbers(self) -> dict[str, float]:
        values = set(self._numbers.values())
        if not values or self._has_other_seconds:
            return self._numbers
        extent = max(values) - min(values)
        step = extent / max(len(values) - 1, 1)
        # Samples are not days apart, and as seconds they would cover more than a few minutes.
        if step > 1 or (step >= 0.1 and extent > 400):
            return self._numbers
        if all(value.is_integer() for value in values):
            raise UnclearTime(
                next(iter(self._numbers)),
                f"can be a spreadsheet's date with no time of day, or seconds. {_WRITE}",
            )
        # A day's fraction is never exact. It takes nine decimals to hold milliseconds.
        digits = 3 if any(value != round(value, 8) for value in values) else 0
        return {cell: round((days - _SERIAL_EPOCH) * _DAY, digits) for cell, days in self._numbers.items()}


def _longest_gap(times: Iterable[float]) -> float:
    return max((later - earlier for earlier, later in pairwise(sorted(times))), default=0)


def _count(text: str) -> float | None:
    """Returns the number in a cell, as seconds if it is in a smaller unit, or `None` if it has none."""
    if ":" in text or _COMPACT.fullmatch(text):
        return None
    if re.fullmatch(r"[0-9][.,]?[0-9]{0,8}[eE]\+?[0-9]+", text):
        raise ValueError(
            "was rounded by a spreadsheet. Format the column as a whole number, and save it again."
        )
    try:
        value = number(text)
    except ValueError:
        return None
    if value is None:
        return None
    for per_second in (1, 1e3, 1e6, 1e9):
        if value / per_second <= _MOST_SECONDS:
            return value / per_second
    raise ValueError(f"is too large for a time. {_WRITE}")


def _iso(text: str) -> float | None:
    """Reads the forms that need no slow parser."""
    if not _ISO.match(text):
        if not (compact := _COMPACT.fullmatch(text)):
            return None
        text = f"{compact[1]}T{compact[2] or '00'}"
    try:
        return _epoch(datetime.fromisoformat(text.replace("/", "-")))
    except (ValueError, OverflowError):
        return None


def _epoch(moment: datetime) -> float:
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds < _LATEST:
        raise ValueError(f"is not a time since 1970. {_WRITE}")
    return seconds


def _spelt(text: str, *, day_first: bool = False) -> float:
    """Reads a time as people write it. dateutil is slow, so it is asked once for each hour."""
    if not (past := _PAST_THE_HOUR.search(text)):
        return _parsed(text, day_first)
    hour = _parsed(f"{text[: past.start()]}:00{text[past.end() :]}", day_first)
    return hour + 60 * int(past[1]) + float((past[2] or "0").replace(",", "."))


class _UnknownZone(ValueError):
    """A zone's abbreviation, which can stand for several offsets."""


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if name and offset is None:
        raise _UnknownZone(f"has the zone {name}, whose offset is not certain. Write one like +01:00.")
    return timezone(timedelta(seconds=offset or 0))


@functools.lru_cache(maxsize=4096)
def _parsed(text: str, day_first: bool) -> float:
    from dateutil import parser  # Most files never need it.

    # dateutil takes GMT+1 to be behind UTC, as POSIX does and people do not.
    text = re.sub(r"(?:GMT|UTC)(?=[+-])", "", text[:100])
    try:
        # What the text lacks is filled in from the default, so two defaults show whether it lacks anything.
        moment, again = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
        )
    except _UnknownZone:
        raise
    except (ValueError, ArithmeticError):
        raise ValueError(f"is not a time. {_WRITE}") from None
    if moment != again:
        raise ValueError(f"lacks the day, the month or the year. {_WRITE}")
    return _epoch(moment)
