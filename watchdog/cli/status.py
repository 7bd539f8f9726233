import time
from pathlib import Path

import click

from watchdog.cli import fleet_table, options
from watchdog.config.state_dir import state_dir
from watchdog.store.peek import Peek
from watchdog.text import count, span


@click.command("status")
@options.config
@options.as_json
def command(config_file: Path | None, as_json: bool) -> None:
    """Print the fleet as the daemon last saw it, and how long ago that was."""
    with Peek(state_dir(config_file)) as peek:
        swept, lanes, workloads = peek.fact("swept"), peek.fact("lanes") or [], peek.views()
        waiting, why = peek.waiting()
    notes = ["The daemon has not finished a sweep yet."]
    if swept:
        age = max(0, time.time() - swept["time"])
        stale = " That is overdue: is the daemon running?" if age > 3 * swept["every"] + 60 else ""
        notes = [f"Last sweep {span(age)} ago.{stale}"]
    if why:
        notes.append(f"{count(waiting, 'alert')} not delivered yet: {why}")
    fleet_table.show(swept and swept["time"], lanes, workloads, as_json=as_json, notes=notes)
