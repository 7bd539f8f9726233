"""A time in the past, as people type it."""

import contextlib
import re
import time
from datetime import datetime, timedelta, tzinfo

import click

_NO_TIME = 'is not a time. Write one like 03:00, "fri 3am", "2026-12-25 03:00" or "6h ago".'
# A smaller number is an hour or a day, and no count of seconds since 1970.
_EPOCH = re.compile(r"[0-9]{9,10}(\.[0-9]+)?")
# A date without a year is at most this far back.
_DAYS = 366


class PastTime(click.ParamType[float]):
    """An argument that is a time, in epoch seconds."""

    name = "time"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse(str(value), time.time())
        except ValueError as error:
            self.fail(f"{value} {error}", param, ctx)


def parse(text: str, now: float) -> float:
    """Returns the latest time up to `now` that fits the text. With no zone it is local time."""
    try:
        moment = _moment(text.strip(), now)
    except (OverflowError, OSError):
        raise ValueError(_NO_TIME) from None
    if not 0 <= moment <= now:
        raise ValueError("is in the future." if moment > now else _NO_TIME)
    return moment


def _moment(text: str, now: float) -> float:
    from watchdog.config.values import parse_duration

    with contextlib.suppress(ValueError):
        return now if text == "now" else now - parse_duration(text.removesuffix("ago"))
    return float(text) if _EPOCH.fullmatch(text) else _by_calendar(text, now)


def _by_calendar(text: str, now: float) -> float:
    today = datetime(*time.localtime(now)[:3])  # noqa: DTZ001 (local, whatever the offset was on the day)
    for word, days in (("today", 0), ("yesterday", 1)):
        text = re.sub(word, f"{today - timedelta(days):%Y-%m-%d}", text, flags=re.IGNORECASE)
    # dateutil takes UTC+1 to be behind UTC, as POSIX does and people do not.
    text = re.sub(r"(UTC|GMT)(?=[+-])|(?<=[AP])\.(?=M)", "", text.upper())
    if not re.match("[0-9]{4}", text) and _read(text, today) != _read(text, today, day_first=True):
        raise ValueError("can be read with the day or the month first. Write the date like 2026-12-25.")
    for days in range(_DAYS + 1):
        if (moment := _read(text, today - timedelta(days))) <= now:
            break
    return moment


def _read(text: str, day: datetime, *, day_first: bool = False) -> float:
    """What the text leaves out is taken from `day`."""
    from dateutil import parser, tz

    def zone(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is None and name and name not in time.tzname:
            raise ValueError
        return None if offset is None else tz.tzoffset(name, offset)

    try:
        if not text.isdecimal():
            return parser.parse(text, default=day, dayfirst=day_first, tzinfos=zone).timestamp()
    except ValueError:
        pass
    raise ValueError(_NO_TIME)
