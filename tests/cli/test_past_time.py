import time
from datetime import datetime

import pytest

from watchdog.cli.past_time import parse

NOW = datetime.fromisoformat("2026-12-28T10:00+01:00").timestamp()  # A Monday.


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "local"),
    [
        ("03:00", "2026-12-28T03:00"),
        ("3am", "2026-12-28T03:00"),
        ("3 a.m.", "2026-12-28T03:00"),
        ("23:30", "2026-12-27T23:30"),
        ("yesterday 3am", "2026-12-27T03:00"),
        ("Fri 03:00", "2026-12-25T03:00"),
        ("monday 11:00", "2026-12-21T11:00"),
        ("30 Dec 9:00", "2025-12-30T09:00"),
        ("25.12.2026 03:00", "2026-12-25T03:00"),
        ("2026-07-04 03:00", "2026-07-04T03:00"),
        ("2026-12-25T02:00:00Z", "2026-12-25T03:00"),
        ("2026-12-25 04:00 UTC+2", "2026-12-25T03:00"),
        ("03:00 CET", "2026-12-28T03:00"),
        ("now", "2026-12-28T10:00"),
        ("6h", "2026-12-28T04:00"),
        ("2 days ago", "2026-12-26T10:00"),
        (str(int(NOW - 60)), "2026-12-28T09:59"),
    ],
)
def test_it_is_the_latest_time_that_fits(text, local):
    assert parse(text, NOW) == datetime.fromisoformat(local).timestamp()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "not a time"),
        ("3", "not a time"),
        ("25:00", "not a time"),
        ("03:00 PST", "not a time"),
        ("9" * 30 + ":00", "not a time"),
        ("999999d", "not a time"),
        ("03/04/2026 10:00", "day or the month first"),
        ("today 11:00", "in the future"),
        ("2027-01-01", "in the future"),
    ],
)
def test_what_is_refused(text, why):
    with pytest.raises(ValueError, match=why):
        parse(text, NOW)
