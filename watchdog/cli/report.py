import csv
import json
import re
import sys
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from watchdog.cli import options
from watchdog.cli.table import print_table
from watchdog.config.state_dir import state_dir
from watchdog.config.values import parse_duration
from watchdog.errors import WatchdogError
from watchdog.model.facts import MOST_NAMED
from watchdog.reports import bill, bill_notes
from watchdog.reports.bill import GROUPINGS, LABEL, Bill
from watchdog.reports.fleet_summary import named
from watchdog.reports.follow_up import follow_up
from watchdog.reports.period import Period
from watchdog.store.reader import StateReader
from watchdog.store.totals import Sums
from watchdog.text import clean, dollars
from watchdog.wording.bill import hours, share, waste

_MOST_ROWS = 25
_WEEK = 7 * 86400
# A script that passes the time of day as --until means now, and not the start of this hour.
_JUST_NOW_SECONDS = 60
_HEADINGS = ("HELD", "IDLE", "IDLE %", "LOW USE", "UNOBSERVED", "SPENT", "WASTED")
_FIGURES = tuple(bill.figures(Sums()))
# Later columns come after `provider_id`, so that none of the first release's has moved.
_FIRST_FIGURES = 5


def _grouping(_context: click.Context, _option: click.Parameter, by: str) -> str:
    if by in GROUPINGS or (re.fullmatch(rf'{LABEL}[^"\\]+', by) and by.isprintable()):
        return by
    raise click.BadParameter(
        f"{by!r} is none of {', '.join(GROUPINGS)}. For a label, write one like label:team."
    )


@click.command("report")
@click.option(
    "--since",
    metavar="TIME",
    help="So long ago, as in 30d, or a local date or time, as in 2026-03-02. Default: 7d before the end.",
)
@click.option("--until", metavar="TIME", help="The end, which is not included. Default: now.")
@click.option(
    "--by",
    metavar="GROUP",
    callback=_grouping,
    default="workload",
    show_default=True,
    help=f"{', '.join(GROUPINGS)}, or label:KEY as in label:account.",
)
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for spreadsheets.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, allow_dash=True, readable=False, path_type=Path),
    metavar="FILE",
    help="Write one self-contained page, with the fleet as it is now.",
)
@options.config
def command(
    since: str | None,
    until: str | None,
    by: str,
    as_json: bool,
    as_csv: bool,
    html: Path | None,
    config_file: Path | None,
) -> None:
    """Print the GPU-hours and dollars spent and wasted, the change from the period before, and what followed alerts.

    Totals are kept by the hour, so both ends are rounded down to one.
    """
    if as_json + as_csv + bool(html) > 1:
        raise click.UsageError("Give only one of --json, --csv and --html.")
    now = time.time()
    period, folder = _period(since, until, now), state_dir(config_file)
    if html:
        _write_page(html, folder, period, by, now)
        return
    with StateReader(folder) as reader:
        if as_json:
            _print_json(reader, period, by)
        elif as_csv:
            _print_csv(bill.bill(reader, period, by), by)
        else:
            _print_text(reader, period, by, now)


def _period(since: str | None, until: str | None, now: float) -> Period:
    end = now if until is None else min(now, _time(until, "--until", now))
    start = max(0, end - _WEEK) if since is None else _time(since, "--since", now)
    if start > end:
        raise click.UsageError("--since is after the end of the period. Give an earlier time.")
    if end > now - _JUST_NOW_SECONDS:
        return Period.up_to_now(start, now)
    if not (period := Period.between(start, end)).hours:
        raise click.UsageError("--since and --until are in the same hour, and totals are kept by the hour.")
    return period


def _time(text: str, option: str, now: float) -> float:
    if re.fullmatch(r"[0-9]{9,11}(\.[0-9]+)?", text):
        return float(text)
    try:
        if re.match(r"[0-9]{4}-", text):
            return max(0, datetime.fromisoformat(text).timestamp())
        return now if text == "now" else max(0, now - parse_duration(text))
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is not a time. Write one like 7d (ago), 2026-03-02 or 2026-03-02T09:00.",
            param_hint=option,
        ) from None


def _names(by: str) -> tuple[str, ...]:
    return ("workload", "lane", "owner") if by == "workload" else (by.partition(":")[0],)


def _print_json(reader: StateReader, period: Period, by: str) -> None:
    """The rows go out one by one, since there can be a million."""
    found, before = bill.bill(reader, period, by), bill.before(reader, period)
    head = {
        "schema": 1,
        "since": period.since,
        "until": period.until,
        "by": by,
        "total": bill.figures(found.total),
        "previous": bill.figures(before.total),
        "previous_since": before.period.since,
        "recorded_since": before.recorded_since,
        "alerts": asdict(follow_up(reader, period)),
        "rows": [],
    }
    sys.stdout.write(json.dumps(head).removesuffix("]}"))
    sys.stdout.writelines(
        ", " * bool(number) + json.dumps(line.row) for number, line in enumerate(found.lines)
    )
    sys.stdout.write("]}\n")


def _print_csv(found: Bill, by: str) -> None:
    ids = ("provider_id",) if by == "workload" else ()
    columns = (*_names(by), *_FIGURES[:_FIRST_FIGURES], *ids, *_FIGURES[_FIRST_FIGURES:])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    rows = (line.row for line in found.lines)
    writer.writerows([_inert(row[key]) for key in columns] for row in rows)


def _print_text(reader: StateReader, period: Period, by: str, now: float) -> None:
    workloads, before = (
        bill.workloads(reader, period) if by == "workload" else None,
        bill.before(reader, period),
    )
    found = (
        bill.by_workload(workloads, "waste", _MOST_ROWS)
        if workloads
        else bill.bill(reader, period, by, _MOST_ROWS)
    )
    if not found.groups:
        click.echo(f"No GPU time was recorded from {bill_notes.dates(period)}.")
        return
    lines, names = list(found.lines), _names(by)
    keys = (
        named([each.names for each in lines], key="workload")
        if by == "workload"
        else [x.names for x in lines]
    )
    nameless = bill_notes.NO_CAUSE if by == "cause" else "-"
    table = [
        [*(key[name] or nameless for name in names), *_cells(line.sums)]
        for key, line in zip(keys, lines, strict=True)
    ]
    more = {f"{found.groups - len(lines):,} more": found.total.less(bill.add_up(lines))}
    footer = (more if found.groups > len(lines) else {}) | {"Total": found.total}
    footer |= {"Period before": before.total} if before.is_comparable else {}
    table += ([title, *[""] * (len(names) - 1), *_cells(sums)] for title, sums in footer.items())
    print_table(
        [by.removeprefix(LABEL).upper(), *map(str.upper, names[1:]), *_HEADINGS], table, right=_HEADINGS
    )
    total = bill.in_short(found.total, period.since - before.period.since, before)
    click.echo(f"\nGPU-hours from {bill_notes.dates(period)}.")
    if by.startswith(LABEL) and not any(line.names["label"] for line in lines):
        click.echo("No workload has that label. `status --json` shows each one's labels.")
    if workloads and found.total.low_use and found.groups > len(lines):
        rows = named(
            [line.row for line in bill.by_workload(workloads, "low-use", MOST_NAMED).lines], key="workload"
        )
        listed = ", ".join(f"{row['workload']} ({hours(row['low_use_gpu_hours'])})" for row in rows)
        click.echo(clean(f"Most low use: {listed}.", 1000))
    click.echo("\n".join([bill_notes.comparison(total, before), *bill_notes.limits(total), ""]))
    click.echo("\n".join(bill_notes.after_alerts(follow_up(reader, period), total, period, now)))


def _cells(sums: Sums) -> list[str]:
    each = bill.in_short(sums, 0)
    return [
        hours(each.held_gpu_hours),
        hours(each.idle_gpu_hours),
        share(each.idle_gpu_hours, each.held_gpu_hours),
        "unknown" if each.low_use_gpu_hours is None else hours(each.low_use_gpu_hours),
        hours(each.unobserved_gpu_hours),
        "-" if each.spent_usd is None else dollars(each.spent_usd),
        waste(each.total),
    ]


def _write_page(file: Path, folder: Path, period: Period, by: str, now: float) -> None:
    from watchdog.reports.page import of_state

    text = of_state(folder, period, now, by)
    try:
        with click.open_file(file, "wb") as stream:
            stream.write(text.encode())
    except OSError as error:
        raise WatchdogError(f"{file} cannot be written ({error.strerror}). Check its folder.") from None


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, and anyone can name a job that way."""
    if isinstance(cell, str):
        # Where the separator is a semicolon, each one starts a cell.
        return ";".join(
            f"'{part}" if part.lstrip()[:1] in tuple("=+-@＝＋－＠") else part for part in cell.split(";")
        )
    return f"{cell:f}".rstrip("0").rstrip(".") if isinstance(cell, float) else cell
