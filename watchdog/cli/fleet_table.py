"""Prints the fleet for `scan`, `status` and `demo`."""

import json
from collections.abc import Sequence
from time import time as now
from typing import Any

import click

from watchdog.cli.table import Cell, print_table
from watchdog.reports.fleet_summary import by_state, named, shown_state, summary
from watchdog.text import clean, dollars, gpus, source_name, span, when
from watchdog.wording.conditions import has_idle_holder

Row = dict[str, Any]

_COLOURS = {
    "idle": "yellow",
    "hung": "red",
    "fault": "red",
    "partial": "yellow",
    "unknown": "magenta",
    "starting": "cyan",
    "busy": "green",
    "free": "green",
}
_HEADINGS = ("NAME", "LANE", "OWNER", "GPUS", "STATE", "UTIL %", "PHASE", "$/H", "IDLE FOR", "WASTED")
_EXPLAINED = ("hung", "fault", "partial", "unknown", "starting")


def show(
    time: float | None,
    lanes: list[Row],
    workloads: list[Row],
    *,
    as_json: bool,
    notes: Sequence[str] = (),
    more: Row | None = None,
) -> None:
    """`notes` follow the table, and `more` is further fields of the JSON."""
    workloads = by_state(workloads)
    if as_json:
        click.echo(
            json.dumps(
                {"schema": 1, "time": time and int(time), "lanes": lanes, "workloads": workloads}
                | (more or {})
            )
        )
        return
    workloads = named(workloads, 40)
    if workloads:
        rows = [_cells(row) for row in workloads]
        used = [column for column in range(len(_HEADINGS)) if any(row[column] != "-" for row in rows)]
        table = [[row[column] for column in used] for row in rows]
        print_table([_HEADINGS[column] for column in used], table, right=("$/H", "IDLE FOR", "WASTED"))
        click.echo()
    for row in workloads:
        if row["state"] in _EXPLAINED or has_idle_holder(row):
            click.echo(clean(f"{row['name']}: {row['reason']}", 900))
        if row["lane"] == "slurm" and row["labels"].get("job_state") == "suspended":
            click.echo(clean(f"{row['name']}: suspended, and still holds its GPUs"))
        if row.get("low_use"):
            cost = when(
                row["low_use_usd"], f"; the unused share has cost about {dollars(row['low_use_usd'] or 0)}"
            )
            click.echo(clean(f"{row['name']}: barely used for {span(row['low_use_seconds'])}{cost}"))
        if row["snoozed_until"]:
            left = span(max(0, row["snoozed_until"] - now()))
            click.echo(clean(f"{row['name']}: snoozed by {row['snoozed_by']} for another {left}"))
    for lane in lanes:
        name = source_name(lane["lane"], lane["name"])
        if not lane["ok"]:
            click.secho(clean(f"Cannot list {name}: {lane['error']}", 2000), fg="red")
        for note in lane.get("notes", ()):
            click.secho(clean(f"{name}: {note}", 2000), fg="yellow")
    estimates = when(any(row["price_is_estimate"] for row in workloads), " Prices with ~ are estimates.")
    for line in (summary(workloads, whole=all(lane["ok"] for lane in lanes)) + estimates, *notes):
        click.echo(line)


def _cells(row: Row) -> list[Cell]:
    price = row["usd_per_hour"]
    return [
        row["name"],
        row["lane"],
        row["owner"] or "-",
        gpus(row["gpu_count"], row["gpu_type"]) if row["gpu_count"] else "-",
        (
            shown_state(row) + when(row.get("low_use"), " (low use)") + when(row["ignored"], " (ignored)"),
            "yellow" if row.get("low_use") else _COLOURS[shown_state(row)],
        ),
        _utilisation(row["gpu_util"] or []),
        clean(row["phase"] or "-", 20),
        "-" if price is None else when(row["price_is_estimate"], "~") + f"{price:.2f}",
        span(row["idle_seconds"]) if row["idle_seconds"] else "-",
        dollars(row["wasted_usd"]) if row["wasted_usd"] else "-",
    ]


def _utilisation(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    low, high = min(known), max(known)
    return (f"{low:g}" if low == high else f"{low:g}–{high:g}") + when(len(known) < len(values), "?")
