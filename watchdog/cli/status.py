import time
from pathlib import Path

import click

from watchdog.cli import fleet_table, options
from watchdog.config.state_dir import state_dir
from watchdog.policy.gaps import patience
from watchdog.store.families import unused_families
from watchdog.store.liveness import is_running
from watchdog.store.reader import StateReader
from watchdog.text import count, dollars, span, when
from watchdog.wording.status import family_row


@click.command("status")
@options.config
@options.as_json
def command(config_file: Path | None, as_json: bool) -> None:
    """Print the fleet as the daemon last saw it, and how long ago that was."""
    folder = state_dir(config_file)
    with StateReader(folder) as reader:
        swept, lanes, workloads = (
            reader.metadata("swept"),
            reader.metadata("lanes") or [],
            reader.workload_rows(),
        )
        (waiting, why), warnings, unreadable = reader.undelivered(), reader.warnings(), reader.unreadable()
        refused = reader.metadata("reload refused")
        families = [family_row(each) for each in unused_families(reader).values() if each.timer.announced]
    notes = ["The daemon has not finished a sweep yet."]
    if swept:
        age = max(0, time.time() - swept["epoch"])
        notes = [f"Last sweep {span(age)} ago." + when(age > patience(swept["every"]), " That is overdue.")]
    for each in families:
        whose, cost = when(each["owner"], f" of {each['owner']}"), each["wasted_usd"]
        notes.append(
            f"{each['name']}{whose}: {count(each['runs'], 'run')} ended without using a GPU, "
            f"idle for {span(each['idle_seconds'])} in all{when(cost, f', about {dollars(cost or 0)}')}."
        )
    if not is_running(folder):
        notes.append("No daemon is running.")
    if refused:
        ago = span(max(0, time.time() - refused["time"]))
        notes.append(f"A reload was refused {ago} ago, and the old config runs on: {refused['error']}")
    if why:
        notes.append(f"{count(waiting, 'alert')} not delivered yet: {why}")
    if unreadable:
        notes.append(
            f"{count(unreadable, 'stored record')} cannot be read, so something may be missing here."
        )
    notes += warnings.values()
    fleet_table.show(
        swept and swept["epoch"],
        lanes,
        workloads,
        as_json=as_json,
        notes=notes,
        more={"reload_refused": refused, "unused_runs": families},
    )
