import time
from pathlib import Path

import click

from watchdog.cli import options
from watchdog.config.state_dir import state_dir
from watchdog.reports.explain import explain
from watchdog.store import queries
from watchdog.store.liveness import is_running
from watchdog.store.reader import StateReader
from watchdog.text import clean

# An array can have thousands of tasks of one name.
_MOST = 5


@click.command("explain")
@click.argument("name")
@options.config
def command(name: str, config_file: Path | None) -> None:
    """Say why a workload did or did not alert, and what happens next. NAME can also be an id or a job id."""
    folder = state_dir(config_file)
    with StateReader(folder) as reader:
        rows = queries.find(reader, name)
        for row in rows[:_MOST]:
            click.secho(clean(f"{row['name']} ({row['id']})", 400), bold=True)
            for title, lines in explain(reader, row["id"], time.time()):
                for number, line in enumerate(lines):
                    shown = line if title == "Samples" else clean(line, 1000)
                    click.echo(f"  {click.style(f'{title * (not number):8}', bold=True)} {shown}")
            click.echo()
    if len(rows) > _MOST:
        click.echo(f"{len(rows) - _MOST} more have this name. Give an id from `gpu-watchdog status --json`.")
    if not is_running(folder):
        click.echo("No daemon is running, so nothing will be sent.")
