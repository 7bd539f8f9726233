import json
import logging
import time
from pathlib import Path
from typing import Any

import anyio
import click

from watchdog import logs
from watchdog.cli import capacity_tables, options
from watchdog.cli.past_time import PastTime
from watchdog.collector.once import current_rows, lane_context
from watchdog.collector.sources import open_sources
from watchdog.config.load import Config
from watchdog.config.schema import ClusterTable
from watchdog.lanes.registry import lane_specs
from watchdog.plugins import load_config
from watchdog.reports import capacity, past_capacity
from watchdog.store.reader import StateReader
from watchdog.text import when

# Slurm asks not to be polled in a tight loop.
_POLL_SECONDS = 30


@click.command("capacity")
@click.option("--cluster", help="Only the one with this name.")
@click.option(
    "--need", type=click.IntRange(1), help="Exit 0 if some cluster has this many GPUs free, else 1."
)
@click.option("--one-node", is_flag=True, help="With --need, all on the same node.")
@click.option("--wait", type=options.Duration(), help="With --need, keep looking for this long.")
@click.option(
    "--at",
    type=PastTime(),
    help="From the daemon's history: who held GPUs and who waited then, such as 03:00.",
)
@click.option(
    "--by-hour", is_flag=True, help="From the daemon's history: when demand peaks, and who overlaps."
)
@click.option("--since", type=options.Duration(), default="14d", show_default=True, help="With --by-hour.")
@options.config
@options.as_json
def command(
    cluster: str | None,
    need: int | None,
    one_node: bool,
    wait: float | None,
    at: float | None,
    by_hour: bool,
    since: float,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Show the total, allocated, idle, free and waiting GPUs of each cluster, and of each namespace or owner."""
    if (wait or one_node) and not need:
        raise click.UsageError(f"{'--wait' if wait else '--one-node'} goes with --need.")
    if bool(need) + by_hour + (at is not None) > 1:
        raise click.UsageError("Give only one of --need, --at and --by-hour.")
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
        _by_hour(config, cluster, since, as_json)
    elif at is not None:
        _past(config.only(tables), at, as_json)
    else:
        _present(config.only(tables), capacity.Need(need, one_node) if need else None, wait or 0, as_json)


def _by_hour(config: Config, cluster: str | None, since: float, as_json: bool) -> None:
    with StateReader(config.settings.state_dir) as reader:
        rows = capacity.by_hour(reader, time.time() - since, cluster)
    if as_json:
        click.echo(json.dumps({"schema": 1, "hours": rows}))
    else:
        capacity_tables.show_hours(rows)


def _past(config: Config, at: float, as_json: bool) -> None:
    clusters = [(table.section, table.title) for table in config.lanes]
    with StateReader(config.settings.state_dir) as reader:
        reports = past_capacity.at(reader, clusters, at, config.rules, time.time())
    if as_json:
        click.echo(json.dumps({"schema": 1, "at": int(at), "clusters": reports}))
    else:
        capacity_tables.show_past(reports, at)
    raise SystemExit(any(report["error"] for report in reports))


def _present(config: Config, need: capacity.Need | None, wait: float, as_json: bool) -> None:
    reports = anyio.run(_survey, config, need, wait)
    enough = need.is_met(reports) if need else not any(report["error"] for report in reports)
    if as_json:
        answer = {"need": need.gpus, "one_node": need.one_node, "enough": enough} if need else {}
        click.echo(json.dumps({"schema": 1, "clusters": reports} | answer))
    else:
        capacity_tables.show_now(reports)
        if need:
            wanted = f"{need.gpus}{when(need.one_node, ' on one node')}"
            capacity_tables.show_need(reports, wanted, need.most_free(reports), enough)
    raise SystemExit(not enough)


async def _survey(config: Config, need: capacity.Need | None, wait: float) -> list[dict[str, Any]]:
    deadline = anyio.current_time() + wait
    async with lane_context(config) as context:
        clusters = open_sources(context)
        while True:
            listings = [(each.source, await each.discover(with_queue=True)) for each in clusters]
            reports = [capacity.now(source.lane, source.name, listing, {}) for source, listing in listings]
            if need and need.is_met(reports):
                return reports  # A pre-flight check that passes has no need of samples.
            if anyio.current_time() >= deadline:
                break
            await anyio.sleep(
                min(_POLL_SECONDS, config.settings.discover_every, deadline - anyio.current_time())
            )
    if not any(report["holders"] for report in reports):
        return reports
    rows = await current_rows(config, config.lanes)
    return [capacity.now(source.lane, source.name, listing, rows) for source, listing in listings]
