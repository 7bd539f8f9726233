from datetime import datetime

import pytest

from watchdog.reports.csv_times import TimeColumn

TEN = datetime.fromisoformat("2026-12-14T10:00Z").timestamp()


def times(*cells, order=None):
    column = TimeColumn(order)
    taken = [column.take(cell) for cell in cells]
    settled = column.settle()
    return [settled.get(each, each) for each in taken]


def at(*texts):
    return [datetime.fromisoformat(f"{text}Z").timestamp() for text in texts]


@pytest.mark.parametrize(
    "cell",
    [
        "14.12.2026 10:00",
        "14. 12. 2026 10:00",
        "14/12/2026 10:00:00",
        "14-12-2026 10:00",
        "12/14/2026 10:00",
        "12/14/26 10:00 AM",
        "14 Dec 2026 10:00",
        "14-Dec-26 10:00",
        "December 14, 2026 10:00 am",
        "Mon Dec 14 10:00:00 UTC 2026",
        "Mon, 14 Dec 2026 11:00:00 +0100",
        "Mon Dec 14 2026 15:30:00 GMT+0530",
        "2026-12-14 05:00:00 -0500",
        "2026-12-14 10:00 AM",
        "2026.12.14 10:00",
        "20261214100000",
        "46370.4166666667",
        "46370,41667",
        f"{TEN:.0f}000000",
        f"{TEN:.0f}000000000",
    ],
)
def test_what_can_be_read_one_way_is(cell):
    assert times(cell) == [TEN]


def test_minutes_and_seconds_are_kept():
    assert times("14.12.2026 10:07:09,5", "14 Dec 2026 12:30 AM", "14/12/2026") == [
        TEN + 429.5,
        TEN - 9.5 * 3600,
        TEN - 10 * 3600,
    ]


@pytest.mark.parametrize(
    ("cells", "order", "meant"),
    [
        (["01/02/2026 10:00", "13/02/2026 10:00"], None, ["2026-02-01T10:00", "2026-02-13T10:00"]),
        (["01/02/2026 10:00", "01/13/2026 10:00"], None, ["2026-01-02T10:00", "2026-01-13T10:00"]),
        (["01/02/2026 23:59", "02/02/2026 00:00"], None, ["2026-02-01T23:59", "2026-02-02T00:00"]),
        (["01/02/2026 23:59", "01/03/2026 00:00"], None, ["2026-01-02T23:59", "2026-01-03T00:00"]),
        (["02/02/2026 10:00"], None, ["2026-02-02T10:00"]),
        (["01/02/2026 10:00"], "day-first", ["2026-02-01T10:00"]),
        (["01/02/2026 10:00"], "month-first", ["2026-01-02T10:00"]),
        (["2026/1/2 10:00"], "day-first", ["2026-01-02T10:00"]),
        (["46370", "46370.000694"], None, ["2026-12-14T00:00", "2026-12-14T00:01"]),
    ],
)
def test_a_column_is_settled_from_all_its_rows(cells, order, meant):
    assert times(*cells, order=order) == at(*meant)


@pytest.mark.parametrize("seconds", [range(0, 86400, 60), range(40000, 41000), range(46370, 46600, 60)])
def test_seconds_from_any_start_are_no_spreadsheets_days(seconds):
    assert times(*map(str, seconds)) == list(seconds)


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["01/02/2026 10:00", "01/02/2026 10:01"], "1 February or 2 January. Add --dates"),
        (["13/02/2026", "14/02/2026", "02/15/2026"], "is not day-first, as other rows are"),
        (["46370", "46371"], "a spreadsheet's date with no time of day"),
        (["1.7982E+09"], "rounded by a spreadsheet"),
        (["10:00:00"], "lacks the day"),
        (["14 Dec 10:00"], "lacks the day, the month or the year"),
        (["14 Dec 2026 10:00 CST"], "has the zone CST"),
        (["31/02/2026"], "is not a time"),
        (["13/13/2026"], "is not a date"),
        (["2026-14-12 10:00"], "is not a time"),
        ([""], "is not a time"),
    ],
)
def test_what_cannot_be_settled_names_the_cause(cells, said):
    with pytest.raises(ValueError, match=said):
        times(*cells)
