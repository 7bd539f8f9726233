"""Prints the reports of `capacity` for people."""

import time
from typing import Any

import click

from watchdog.cli.table import print_table
from watchdog.text import clean, count, span, unique_names, when

Report = dict[str, Any]
_MOST_HOLDERS = 20


def show_now(reports: list[Report]) -> None:
    _show_figures(reports, ("total", "allocated", "idle", "free", "waiting"))
    for report in reports:
        if report["error"]:
            click.secho(clean(f"Cannot list {report['name']}: {report['error']}", 1000), fg="red")
        for line in report["notes"] if report["error"] else (_room(report), *report["notes"]):
            click.echo(clean(f"{report['name']}: {line}", 1000))


def show_need(reports: list[Report], need: str, have: int | None, enough: bool | None) -> None:
    """`have` is the most that any cluster which could be listed has."""
    if enough is None:
        failed = ", ".join(report["name"] for report in reports if report["error"])
        others = when(have is not None, f" The others have at most {have}.")
        click.secho(
            clean(f"Need {need}: cannot tell, because {failed} could not be listed.{others}", 1000), fg="red"
        )
    else:
        click.echo(f"Need {need}, have {have}: {'enough' if enough else 'not enough'}.")
    if not enough:
        _show_holders([report for report in reports if not report["error"]], time.time(), _MOST_HOLDERS)


def show_past(reports: list[Report], moment: float) -> None:
    click.echo(time.strftime("At %a %Y-%m-%d %H:%M %Z\n", time.localtime(moment)))
    if known := [report for report in reports if not report["error"]]:
        _show_figures(known, ("allocated", "idle", "waiting"))
        start, end = (time.strftime("%H:%M", time.localtime((moment // 3600 + n) * 3600)) for n in (0, 1))
        click.echo(f"WAITING is the average from {start} to {end}.")
    for report in reports:
        for line in filter(None, (report["error"], *report["notes"])):
            click.secho(clean(f"{report['name']}: {line}", 1000), fg="red" if report["error"] else None)
    _show_holders(reports, moment)


def show_hours(rows: list[dict[str, Any]]) -> None:
    if not rows:
        click.echo("The history has no cluster workloads yet.")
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


def _figure(value: float | None) -> str:
    return "?" if value is None else str(value).removesuffix(".0")


def _show_figures(reports: list[Report], keys: tuple[str, ...]) -> None:
    def cells(name: str, row: dict[str, Any]) -> list[str]:
        return [name, *(_figure(row[key]) if key in row else "" for key in keys)]

    rows = []
    for report in reports:
        rows += [cells(report["name"], report), *(cells(f"· {o['owner']}", o) for o in report["owners"])]
    headings = [key.upper() for key in keys]
    print_table(["CLUSTER", *headings], rows, right=headings)
    click.echo()


def _show_holders(reports: list[Report], now: float, most: int | None = None) -> None:
    holders = [each for report in reports for each in report["holders"]]
    shown = holders[:most]
    if not shown:
        return
    rows = [
        [
            name,
            each["owner"] or "-",
            str(each["gpus"]),
            _figure(each["idle"]),
            each["state"],
            span(max(0, now - each["started"])) if each["started"] else "-",
            clean(", ".join(each["nodes"]), 40),
        ]
        for each, name in zip(shown, unique_names((h["name"], h["provider_id"]) for h in shown), strict=True)
    ]
    click.echo()
    print_table(
        ("HELD BY", "OWNER", "GPUS", "IDLE", "STATE", "FOR", "ON"), rows, right=("GPUS", "IDLE", "FOR")
    )
    if more := len(holders) - len(shown):
        click.echo(f"And {count(more, 'other')}, which --json lists.")


def _room(report: dict[str, Any]) -> str:
    slices = report["free"] - report["free_whole"]
    return (
        f"at most {report['most_on_one_node']} free on one node."
        + when(slices, f" {slices} of the free ones are slices, and no whole GPUs.")
        + when(report["left_out"], f" {report['left_out']} on cordoned or drained nodes are left out.")
    )
