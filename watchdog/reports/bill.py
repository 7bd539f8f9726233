"""GPU-hours held, idle, in low use and unobserved, and the dollars spent and wasted, in any grouping."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

from watchdog.frozen import replace
from watchdog.model.facts import MOST_NAMED, BillSummary, Waste
from watchdog.reports.fleet_summary import named
from watchdog.reports.period import Period, calendar
from watchdog.store import totals
from watchdog.store.reader import StateReader
from watchdog.store.totals import Groups, Sums

Row = dict[str, Any]

GROUPINGS = ("workload", "owner", "lane", "day", "week", "cause")
LABEL = "label:"
"""With a label's key after it, one more grouping."""


class Line(NamedTuple):
    """One group of a bill."""

    names: dict[str, str | None]
    sums: Sums

    @property
    def row(self) -> Row:
        """As `report --json` prints it."""
        return self.names | figures(self.sums)


class Bill(NamedTuple):
    """The totals of a period, whole and by group. The groups add up to the whole."""

    total: Sums
    lines: Iterable[Line]
    """The worst first, or days and weeks in order. They can be read once, and only while the reader is open."""
    groups: int
    """How many there are, also if fewer lines were asked for."""


class Before(NamedTuple):
    """The period before a report's own."""

    period: Period
    total: Sums
    recorded_since: int | None
    """When the history begins."""

    @property
    def is_comparable(self) -> bool:
        """Whether the history covers it. If not, any change would only show when the watching began."""
        since = self.recorded_since
        return since is not None and since <= self.period.since and self.total.held > 0


def bill(reader: StateReader, period: Period, by: str, most: int | None = None) -> Bill:
    """`most` limits the lines, but never those of days or weeks."""
    hours = period.hours
    if by == "day" or by == "week":
        parts = calendar(totals.within_history(reader, hours), "day" if by == "day" else "week")
        lines = [Line({by: day.isoformat()}, totals.of_hours(reader, part)) for day, part in parts]
        lines = [line for line in lines if line.sums.held or line.sums.idle]
        return Bill(add_up(lines), lines, len(lines))
    if by == "owner" or by == "lane":
        lines = _worst_first(by, totals.by_column(reader, hours, "owner" if by == "owner" else "lane"))
        return Bill(add_up(lines), lines[:most], len(lines))
    if by == "cause":
        return by_cause(reader, period, totals.of_hours(reader, hours))
    if by == "workload":
        return by_workload(workloads(reader, period), "waste", most)
    groups = Groups(reader, hours, f'$.labels."{by.removeprefix(LABEL)}"')
    labelled = (Line({"label": each.value}, each.sums) for each in groups.ranked("waste", most))
    return Bill(groups.total, labelled, groups.number)


def workloads(reader: StateReader, period: Period) -> Groups:
    return Groups(reader, period.hours, "$.lineage")


def by_workload(groups: Groups, ranking: totals.Ranking, most: int | None) -> Bill:
    lines = (
        Line({"workload": name or "unknown", "lane": lane, "owner": owner, "provider_id": provider_id}, sums)
        for _, (name, lane, owner, provider_id), sums in groups.ranked(ranking, most)
    )
    return Bill(groups.total, lines, groups.number)


def by_cause(reader: StateReader, period: Period, total: Sums) -> Bill:
    lines = _worst_first("cause", _causes(reader, period.hours, total))
    return Bill(total, lines, len(lines))


def before(reader: StateReader, period: Period) -> Before:
    known = totals.recorded(reader)
    return Before(
        period.previous, totals.of_hours(reader, period.previous.hours), known[0] * 3600 if known else None
    )


def add_up(lines: Iterable[Line]) -> Sums:
    return reduce(Sums.plus, (line.sums for line in lines), Sums())


def figures(sums: Sums) -> Row:
    """Returns the public figures. What is not known is `None`, never 0."""
    # With no price, or no sight of it, nobody knows that nothing was wasted.
    waste_is_known = sums.wasted_usd > 0 or (sums.priced_hours and not sums.unpriced_idle)
    spend_is_known = sums.spent_usd > 0 or sums.held > sums.unpriced
    return {
        "held_gpu_hours": _hours(sums.held),
        "idle_gpu_hours": _hours(sums.idle),
        "unobserved_gpu_hours": _hours(sums.unobserved),
        "unpriced_idle_gpu_hours": _hours(sums.unpriced_idle),
        "wasted_usd": _dollars(sums.wasted_usd) if waste_is_known else None,
        "spent_usd": _dollars(sums.spent_usd) if spend_is_known else None,
        "low_use_gpu_hours": None if sums.low_use is None else _hours(sums.low_use),
        "unpriced_gpu_hours": _hours(sums.unpriced),
    }


def in_short(sums: Sums, seconds: float, earlier: Before | None = None) -> BillSummary:
    """Returns some totals as the wording takes them."""
    row = figures(sums)
    return BillSummary(
        seconds,
        row["held_gpu_hours"],
        row["idle_gpu_hours"],
        row["unobserved_gpu_hours"],
        waste_in(row),
        (),
        row["spent_usd"],
        row["unpriced_gpu_hours"],
        row["low_use_gpu_hours"],
        in_short(earlier.total, seconds) if earlier and earlier.is_comparable else None,
    )


def waste_in(row: Row) -> Waste:
    return Waste(row["wasted_usd"], row["unpriced_idle_gpu_hours"], row.get("workload", ""), row.get("owner"))


def summary(reader: StateReader, seconds: float, now: float) -> BillSummary:
    """Returns the bill in short, for a phone."""
    period = Period.up_to_now(now - seconds, now)
    groups = workloads(reader, period)
    # Hours and dollars cannot be ranked together, so each has its own worst.
    rows = [line.row for line in by_workload(groups, "waste", MOST_NAMED).lines if line.row["wasted_usd"]]
    rows += (line.row for line in by_workload(groups, "unpriced", MOST_NAMED).lines)
    worst = tuple(map(waste_in, named(rows, key="workload")))
    return replace(in_short(groups.total, seconds, before(reader, period)), worst=worst)


def _dollars(usd: float) -> float:
    """Rounded twice, so that the order in which it was added up cannot tip the last digit."""
    return round(round(usd, 8), 4)


def _hours(gpu_seconds: float) -> float:
    return round(gpu_seconds / 3600, 6)


def _worst_first(by: str, groups: Mapping[str | None, Sums]) -> list[Line]:
    def badness(line: Line) -> tuple[float, ...]:
        return round(line.sums.wasted_usd, 4), line.sums.idle, line.sums.low_use or 0, line.sums.held

    return sorted((Line({by: name}, sums) for name, sums in groups.items()), key=badness, reverse=True)


def _causes(reader: StateReader, hours: range, total: Sums) -> dict[str | None, Sums]:
    """Idle time from before causes were recorded is `unknown`. The time in which no waste was seen has none."""
    found: dict[str | None, Sums] = dict(totals.by_cause(reader, hours).items())
    left = total.less(reduce(Sums.plus, found.values(), Sums()))
    if left.idle:
        seconds, unpriced, usd = left.idle, left.unpriced_idle, left.wasted_usd
        found["unknown"] = Sums(seconds, seconds, 0, unpriced, usd, usd, unpriced, seconds > unpriced)
        left = left.less(found["unknown"])
    if left.held:
        found[None] = left._replace(priced_hours=left.held > max(left.unpriced, left.unobserved))
    return found
