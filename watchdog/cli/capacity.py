import json
import logging
import time
from pathlib import Path
from typing import Any

import anyio
import click

from watchdog import logs
from watchdog.cli import options
from watchdog.cli.table import print_table
from watchdog.collector.once import current_states, lane_context
from watchdog.collector.sources import open_sources
from watchdog.config.load import Config
from watchdog.config.schema import ClusterTable
from watchdog.lanes.registry import lane_specs
from watchdog.plugins import load_config
from watchdog.reports import capacity
from watchdog.store.reader import StateReader
from watchdog.text import clean, span, when

# Slurm asks not to be polled in a tight loop.
_POLL_SECONDS = 30
_FIGURES = ("total", "allocated", "idle", "free", "waiting")
_MOST_HOLDERS = 20


@click.command("capacity")
@click.option("--cluster", help="Only the one with this name.")
@click.option(
    "--need", type=click.IntRange(1), help="Exit 0 if some cluster has this many GPUs free, else 1."
)
@click.option("--wait", type=options.Duration(), help="With --need, keep looking for this long.")
@click.option(
    "--by-hour", is_flag=True, help="From the daemon's history: when demand peaks, and who overlaps."
)
@click.option("--since", type=options.Duration(), default="14d", show_default=True, help="With --by-hour.")
@options.config
@options.as_json
def command(
    cluster: str | None,
    need: int | None,
    wait: float | None,
    by_hour: bool,
    since: float,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Show the total, allocated, idle, free and waiting GPUs of each cluster, and of each namespace or owner."""
    if (wait and not need) or (by_hour and need):
        raise click.UsageError("--wait goes with --need, and --by-hour with neither.")
    logs.configure("console", logging.ERROR)
    config = load_config(config_file, required=True)
    tables = [table for table in config.tables(ClusterTable) if cluster in (None, table.title)]
    if not tables:
        kinds = [
            spec.table.heading() for spec in lane_specs().values() if issubclass(spec.table, ClusterTable)
        ]
        raise click.UsageError(
            f"The config has no {' or '.join(kinds)}{when(cluster, f' called {cluster}')}."
        )
    if by_hour:
        with StateReader(config.settings.state_dir) as reader:
            _show_hours(capacity.by_hour(reader, time.time() - since, cluster), as_json)
        return
    reports = anyio.run(_survey, config.only(tables), need, wait or 0)
    enough = _has(reports, need) if need else not any(report["error"] for report in reports)
    if as_json:
        click.echo(
            json.dumps(
                {"schema": 1, "clusters": reports} | ({"need": need, "enough": enough} if need else {})
            )
        )
    else:
        _show(reports, need, enough)
    raise SystemExit(not enough)


def _has(reports: list[dict[str, Any]], need: int) -> bool:
    return any(not report["error"] and report["free_whole"] >= need for report in reports)


async def _survey(config: Config, need: int | None, wait: float) -> list[dict[str, Any]]:
    deadline = anyio.current_time() + wait
    async with lane_context(config) as context:
        clusters = open_sources(context)
        while True:
            listings = [(each.source, await each.discover(with_queue=True)) for each in clusters]
            reports = [capacity.now(source.lane, source.name, listing, {}) for source, listing in listings]
            if need and _has(reports, need):
                return reports  # A pre-flight check that passes has no need of samples.
            if anyio.current_time() >= deadline:
                break
            await anyio.sleep(
                min(_POLL_SECONDS, config.settings.discover_every, deadline - anyio.current_time())
            )
    states = await current_states(config, config.lanes)
    return [capacity.now(source.lane, source.name, listing, states) for source, listing in listings]


def _show(reports: list[dict[str, Any]], need: int | None, enough: bool) -> None:
    def cells(name: str, row: dict[str, Any]) -> list[str]:
        return [
            name,
            *("" if key not in row else "?" if row[key] is None else str(row[key]) for key in _FIGURES),
        ]

    rows = [
        row
        for r in reports
        for row in (cells(r["name"], r), *(cells(f"· {o['owner']}", o) for o in r["owners"]))
    ]
    headings = [key.upper() for key in _FIGURES]
    print_table(["CLUSTER", *headings], rows, right=headings)
    click.echo()
    for report in reports:
        if report["error"]:
            click.secho(clean(f"Cannot list {report['name']}: {report['error']}", 1000), fg="red")
        for line in report["notes"] if report["error"] else (_room(report), *report["notes"]):
            click.echo(clean(f"{report['name']}: {line}", 1000))
    if need:
        click.echo(
            f"Need {need}, have {max(r['free_whole'] or 0 for r in reports)}: {'enough' if enough else 'not enough'}."
        )
    if (
        need
        and not enough
        and (holders := [h for report in reports for h in report["holders"]][:_MOST_HOLDERS])
    ):
        ages = (span(max(0, time.time() - h["started"])) if h["started"] else "-" for h in holders)
        table = [
            [h["name"], h["owner"] or "-", str(h["gpus"]), h["state"], age]
            for h, age in zip(holders, ages, strict=True)
        ]
        click.echo()
        print_table(("HELD BY", "OWNER", "GPUS", "STATE", "FOR"), table, right=("GPUS", "FOR"))


def _room(report: dict[str, Any]) -> str:
    slices = report["free"] - report["free_whole"]
    return (
        f"at most {report['most_on_one_node']} free on one node."
        + when(slices, f" {slices} of the free ones are slices, and no whole GPUs.")
        + when(report["left_out"], f" {report['left_out']} on cordoned or drained nodes are left out.")
    )


def _show_hours(rows: list[dict[str, Any]], as_json: bool) -> None:
    if as_json or not rows:
        click.echo(
            json.dumps({"schema": 1, "hours": rows})
            if as_json
            else "The history has no cluster workloads yet."
        )
        return
    most = max(row["peak_gpus"] + row["peak_waiting"] for row in rows) or 1

    def who(owners: dict[str, float]) -> str:
        return ", ".join(f"{owner} {gpus:g}" for owner, gpus in list(owners.items())[:4])

    def cells(row: dict[str, Any]) -> list[str]:
        return [
            row["cluster"],
            f"{row['hour']:02}:00",
            *(f"{row[key]:g}" for key in ("mean_gpus", "peak_gpus", "peak_waiting")),
            "█" * round(12 * row["peak_gpus"] / most) + "░" * round(12 * row["peak_waiting"] / most),
            who(row["owners"]) + when(row["waiting_owners"], f"; waiting: {who(row['waiting_owners'])}"),
        ]

    print_table(
        ("CLUSTER", time.strftime("HOUR (%Z)"), "MEAN", "PEAK", "PEAK WAITING", "", "WHO, ON AVERAGE"),
        list(map(cells, rows)),
        right=("MEAN", "PEAK", "PEAK WAITING"),
    )
