import time
from pathlib import Path

import click

from watchdog.cli import fleet_table, options
from watchdog.config.state_dir import state_dir
from watchdog.store.liveness import is_running, sweep_patience
from watchdog.store.peek import Peek
from watchdog.text import count, span, when


@click.command("status")
@options.config
@options.as_json
def command(config_file: Path | None, as_json: bool) -> None:
    """Print the fleet as the daemon last saw it, and how long ago that was."""
    folder = state_dir(config_file)
    with Peek(folder) as peek:
        swept, lanes, workloads = peek.fact("swept"), peek.fact("lanes") or [], peek.views()
        (waiting, why), conflict = peek.waiting(), peek.conflict()
    notes = ["The daemon has not finished a sweep yet."]
    if swept:
        age = max(0, time.time() - swept["epoch"])
        notes = [
            f"Last sweep {span(age)} ago." + when(age > sweep_patience(swept["every"]), " That is overdue.")
        ]
    if not is_running(folder):
        notes.append("No daemon is running.")
    if why:
        notes.append(f"{count(waiting, 'alert')} not delivered yet: {why}")
    if conflict:
        notes.append(f"Buttons and commands may go unheard: {conflict}")
    fleet_table.show(swept and swept["epoch"], lanes, workloads, as_json=as_json, notes=notes)
