"""The half of the page that looks back: a period's totals, by day, owner, workload and cause."""

from datetime import date
from typing import Literal, NamedTuple

from watchdog.model.facts import MOST_NAMED, BillSummary
from watchdog.reports import bill, bill_notes
from watchdog.reports.fleet_summary import named
from watchdog.reports.follow_up import follow_up
from watchdog.reports.period import Period, calendar
from watchdog.store import totals
from watchdog.store.reader import StateReader

_MOST_ROWS = 10
# More bars than this do not fit a phone.
_MOST_DAYS = 45


class Table(NamedTuple):
    """The worst groups of one grouping."""

    title: str
    by: str
    rows: list[tuple[str, str | None, BillSummary]]
    """Each with its name and, for a workload, its owner. The last row sums up all the others, if there are any."""


class Past(NamedTuple):
    """What the page shows of a period."""

    period: Period
    total: BillSummary
    unit: Literal["day", "week"]
    bars: list[tuple[date, BillSummary]]
    tables: list[Table]
    notes: list[str]
    after_alerts: list[str]

    @property
    def bar_rows(self) -> list[tuple[str, None, BillSummary]]:
        return [(f"{day:%a %Y-%m-%d}", None, each) for day, each in self.bars]


def look_back(reader: StateReader, period: Period, now: float, by: str = "workload") -> Past:
    recorded, before = totals.within_history(reader, period.hours), bill.before(reader, period)
    unit: Literal["day", "week"] = "week" if by == "week" or len(recorded) > _MOST_DAYS * 24 else "day"
    bars = [
        (day, bill.in_short(totals.of_hours(reader, hours), 0)) for day, hours in calendar(recorded, unit)
    ]
    workloads = bill.workloads(reader, period)
    total = bill.in_short(workloads.total, period.since - before.period.since, before)
    others = ("owner",) if by in ("owner", "day", "week", "workload", "cause") else (by, "owner")
    tables = [_table("Waste", each, bill.bill(reader, period, each, _MOST_ROWS)) for each in others]
    tables.append(_table("Waste", "workload", bill.by_workload(workloads, "waste", _MOST_ROWS)))
    if total.low_use_gpu_hours:
        low = bill.by_workload(workloads, "low-use", MOST_NAMED)._replace(
            groups=0
        )  # With no row for the rest.
        tables.append(_table("Low use", "workload", low))
    tables.append(_table("Waste", "cause", bill.by_cause(reader, period, workloads.total)))
    return Past(
        period,
        total,
        unit,
        bars,
        tables,
        [bill_notes.comparison(total, before), *bill_notes.limits(total)],
        list(bill_notes.after_alerts(follow_up(reader, period), total, period, now)),
    )


def _table(title: str, by: str, found: bill.Bill) -> Table:
    lines = list(found.lines)
    if by == "workload":
        names = [
            (row["workload"], row["owner"]) for row in named([line.names for line in lines], key="workload")
        ]
    else:
        nameless = bill_notes.NO_CAUSE if by == "cause" else "(none)"
        names = [(value or nameless, None) for line in lines for value in line.names.values()]
    rows = [(*name, bill.in_short(line.sums, 0)) for name, line in zip(names, lines, strict=True)]
    if found.groups > len(lines):
        rest = bill.in_short(found.total.less(bill.add_up(lines)), 0)
        rows.append((f"{found.groups - len(lines):,} more", None, rest))
    return Table(title, by.removeprefix(bill.LABEL), rows)
