from contextlib import aclosing
from difflib import get_close_matches
from pathlib import Path

import anyio
import click

from watchdog.cli import options
from watchdog.config.state_dir import state_dir
from watchdog.errors import WatchdogError
from watchdog.store.database import Database
from watchdog.store.pins import StoredPins


@click.command("forget-key")
@click.argument("name")
@options.config
def command(name: str, config_file: Path | None) -> None:
    """Drop the pinned SSH host key of a host, node, VM or pod. The next key it shows is pinned instead."""
    for identity in anyio.run(_forget, state_dir(config_file), name):
        click.echo(f"Forgot the host key of {name} ({identity}).")
    click.echo("A running daemon pins the new key at its next try, within five minutes.")


async def _forget(folder: Path, name: str) -> list[str]:
    async with aclosing(await Database.open(folder, create=False)) as database:
        pins = StoredPins(database)
        if forgotten := await pins.forget(name):
            return forgotten
        close = get_close_matches(name, await pins.names(), 3)
    fix = f"Did you mean {' or '.join(close)}?" if close else "A key in known_hosts is changed in that file."
    raise WatchdogError(f"no host key is pinned for {name}. {fix}")
