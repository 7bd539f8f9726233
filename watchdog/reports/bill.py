"""GPU-hours held, idle and unobserved, and the dollars wasted."""

import json
from collections import defaultdict
from typing import Any, Literal, NamedTuple

from watchdog.model.facts import MOST_NAMED, BillSummary, Waste
from watchdog.reports.fleet_summary import named
from watchdog.store.reader import StateReader

By = Literal["workload", "owner", "lane"]
FIGURES = (
    "held_gpu_hours",
    "idle_gpu_hours",
    "unobserved_gpu_hours",
    "unpriced_idle_gpu_hours",
    "wasted_usd",
)
_QUERY = """
    SELECT workload, sum(held), sum(idle), sum(unobserved), sum(unpriced_idle), sum(wasted_usd)
    FROM totals JOIN runs ON key = run WHERE hour >= ? AND json_valid(workload) GROUP BY run
"""


class Bill(NamedTuple):
    """The totals of a period, as `report --json` prints them."""

    since: int
    """The start of the first hour that is counted."""
    total: dict[str, Any]
    rows: list[dict[str, Any]]
    """The worst first."""


def bill(reader: StateReader, since: float, by: By) -> Bill:
    hour = int(since // 3600)
    groups: dict[str | None, list[tuple[dict[str, Any], list[float]]]] = defaultdict(list)
    for text, *figures in reader.connection.execute(_QUERY, (hour,)):
        workload = json.loads(text)
        groups[workload["lineage" if by == "workload" else by]].append((workload, figures))
    rows: list[dict[str, Any]] = []
    for key, runs in groups.items():
        last = runs[-1][0]
        about = {"workload": last["name"]} | {name: last[name] for name in ("lane", "owner", "provider_id")}
        rows.append((about if by == "workload" else {by: key}) | _sum(runs))
    rows.sort(key=lambda row: (-(row["wasted_usd"] or 0), -row["idle_gpu_hours"], -row["held_gpu_hours"]))
    return Bill(hour * 3600, _sum([run for runs in groups.values() for run in runs]), rows)


def _sum(runs: list[tuple[dict[str, Any], list[float]]]) -> dict[str, Any]:
    *seconds, usd = (sum(figures[column] for _, figures in runs) for column in range(len(FIGURES)))
    # With no price, or no sight of it, nobody knows that nothing was wasted.
    priced = any(
        workload["usd_per_hour"] is not None and figures[0] > figures[2] for workload, figures in runs
    )
    known = usd > 0 or (priced and not seconds[3])
    return dict(
        zip(
            FIGURES,
            [*(round(each / 3600, 6) for each in seconds), round(usd, 4) if known else None],
            strict=True,
        )
    )


def waste_in(row: dict[str, Any]) -> Waste:
    return Waste(row["wasted_usd"], row["unpriced_idle_gpu_hours"], row.get("workload", ""), row.get("owner"))


def summary(reader: StateReader, seconds: float, now: float) -> BillSummary:
    """Returns the bill in short, for a phone."""
    _, total, rows = bill(reader, now - seconds, "workload")
    rows = named(rows, key="workload")
    # Hours and dollars cannot be ranked together, so each has its own worst.
    priced = [row for row in rows if row["wasted_usd"]][:MOST_NAMED]
    worst = priced + [row for row in rows if row["idle_gpu_hours"] and not row["wasted_usd"]][:MOST_NAMED]
    held, idle, unobserved = (total[name] for name in FIGURES[:3])
    return BillSummary(seconds, held, idle, unobserved, waste_in(total), tuple(map(waste_in, worst)))
