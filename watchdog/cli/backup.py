from pathlib import Path

import click

from watchdog.cli import options
from watchdog.config.state_dir import state_dir
from watchdog.store.backup import back_up


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.config
def command(file: Path, config_file: Path | None) -> None:
    """Write a consistent copy of the state to FILE, even while the daemon runs.

    To restore it, stop the daemon and copy FILE to state.db in the state folder.
    """
    back_up(state_dir(config_file), file)
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")
