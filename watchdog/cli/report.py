import csv
import json
import sys
import time
from pathlib import Path
from typing import Any

import click

from watchdog.cli import options
from watchdog.cli.table import print_table
from watchdog.config.state_dir import state_dir
from watchdog.reports.bill import FIGURES, By, bill, waste_in
from watchdog.reports.fleet_summary import named
from watchdog.store.reader import StateReader
from watchdog.text import span
from watchdog.wording.bill import hours, waste

_MOST_ROWS = 25


@click.command("report")
@click.option(
    "--since", type=options.Duration(), default="7d", show_default=True, help="How far back, in whole hours."
)
@click.option("--by", type=click.Choice(("workload", "owner", "lane")), default="workload", show_default=True)
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for spreadsheets.")
@options.config
def command(since: float, by: By, as_json: bool, as_csv: bool, config_file: Path | None) -> None:
    """Print the GPU-hours held, idle and unobserved, and the dollars wasted, worst first."""
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    now = time.time()
    with StateReader(state_dir(config_file)) as reader:
        start, total, rows = bill(reader, now - since, by)
    names = ("workload", "lane", "owner") if by == "workload" else (by,)
    if as_json:
        click.echo(
            json.dumps(
                {"schema": 1, "since": start, "until": int(now), "by": by, "total": total, "rows": rows}
            )
        )
    elif as_csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        columns = (*names, *FIGURES, "provider_id") if by == "workload" else (*names, *FIGURES)
        writer.writerows([columns, *([_inert(row[key]) for key in columns] for row in rows)])
    elif rows:
        rows = named(rows, key="workload") if by == "workload" else rows
        table = [[*(row[name] or "-" for name in names), *_figures(row)] for row in rows[:_MOST_ROWS]]
        if len(rows) > _MOST_ROWS:
            table.append([f"{len(rows) - _MOST_ROWS} more", *[""] * (len(names) + 3)])
        figures = ("HELD", "IDLE", "UNOBSERVED", "WASTED")
        last = ["Total", *[""] * (len(names) - 1), *_figures(total)]
        print_table([*map(str.upper, names), *figures], [*table, last], right=figures)
        click.echo(f"\nGPU-hours in the last {span(since)}. Long stops of the daemon are not counted.")
    else:
        click.echo(f"No GPU time was recorded in the last {span(since)}.")


def _figures(row: dict[str, Any]) -> list[str]:
    return [*(hours(row[name]) for name in FIGURES[:3]), waste(waste_in(row))]


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, and anyone can name a job that way."""
    if isinstance(cell, str):
        # Where the separator is a semicolon, each one starts a cell.
        return ";".join(
            f"'{part}" if part.lstrip()[:1] in tuple("=+-@＝＋－＠") else part for part in cell.split(";")
        )
    return f"{cell:f}".rstrip("0").rstrip(".") if isinstance(cell, float) else cell
