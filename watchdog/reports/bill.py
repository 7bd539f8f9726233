"""GPU-hours held, idle and unobserved, and the dollars wasted."""

import json
from collections import defaultdict
from typing import Any, Literal, NamedTuple

from watchdog.reports.fleet_summary import named
from watchdog.store.peek import Peek
from watchdog.text import dollars, span, when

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
    FROM totals JOIN runs ON key = run WHERE hour >= ? GROUP BY run
"""
_WORST = 5


class Bill(NamedTuple):
    since: int
    """The start of the first hour that is counted."""
    total: dict[str, Any]
    rows: list[dict[str, Any]]
    """The worst first."""


def bill(peek: Peek, since: float, by: By) -> Bill:
    hour = int(since // 3600)
    groups: dict[str | None, list[tuple[dict[str, Any], list[float]]]] = defaultdict(list)
    for text, *figures in peek.connection.execute(_QUERY, (hour,)):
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


def hours(amount: float) -> str:
    if amount < 0.05:
        return "<0.1" if amount else "0"
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.1f}"


def waste(row: dict[str, Any]) -> str:
    """Unpriced hours are said as hours, never as $0."""
    usd, unpriced = row["wasted_usd"], row["unpriced_idle_gpu_hours"]
    parts = [dollars(usd)] if usd is not None else []
    if unpriced:
        parts.append(f"{hours(unpriced)} GPU-h unpriced")
    return " + ".join(parts) or "-"


def in_brief(peek: Peek, seconds: float, now: float) -> list[str]:
    """The bill for a phone."""
    _, total, rows = bill(peek, now - seconds, "workload")
    if not rows:
        return [f"No GPU time was recorded in the last {span(seconds)}."]
    rows = named(rows, key="workload")
    held, idle, unseen = (total[name] for name in FIGURES[:3])
    # Hours and dollars cannot be ranked together, so each has its own worst.
    priced = [row for row in rows if row["wasted_usd"]][:_WORST]
    worst = priced + [row for row in rows if row["idle_gpu_hours"] and not row["wasted_usd"]][:_WORST]
    return [
        f"Wasted in the last {span(seconds)}: {waste(total) if idle else 'nothing that was seen'}",
        f"{hours(idle)} of {hours(held)} GPU-hours idle ({idle / (held or 1):.0%})"
        + when(unseen, f", {hours(unseen)} unobserved"),
        *(f"• {' · '.join(filter(None, (row['workload'], row['owner'])))}: {waste(row)}" for row in worst),
    ]
