import getpass
import time
from contextlib import aclosing
from pathlib import Path

import anyio
import click

from watchdog.cli import options
from watchdog.config.state_dir import state_dir
from watchdog.errors import WatchdogError
from watchdog.reports.explanation import clock_time
from watchdog.store import queries
from watchdog.store.database import Database
from watchdog.store.reader import StateReader
from watchdog.store.scope import present_owners
from watchdog.store.snoozes import LONGEST_SNOOZE, Snoozes
from watchdog.text import count, span, when


@click.command("snooze")
@click.argument("name")
@click.argument("duration", type=options.Duration())
@click.option("--owner", metavar="OWNER", help="Only this owner's workloads of that name.")
@options.config
def command(name: str, duration: float, owner: str | None, config_file: Path | None) -> None:
    """Silence a workload for a time, such as 90m; 7d at most. A DURATION of 0 ends a snooze.

    An alert that is still true comes back when the snooze ends.
    """
    if duration > LONGEST_SNOOZE:
        raise click.UsageError(
            f"A snooze lasts up to {span(LONGEST_SNOOZE)}. For good, use a rule with ignore = true."
        )
    folder, now = state_dir(config_file), time.time()
    with StateReader(folder) as reader:
        lineages = queries.lineages(reader, name)
        owners = present_owners(reader)
    if owner is not None:
        known = ", ".join(sorted({owners.get(each) or "nobody" for each in lineages}))
        if not (lineages := [each for each in lineages if owners.get(each) == owner]):
            raise WatchdogError(f"{owner} has no running workload called {name}. It belongs to {known}.")

    async def write() -> None:
        async with aclosing(await Database.open(folder, create=False)) as database:
            snoozes = Snoozes(database)
            await (
                snoozes.snooze(lineages, duration, _user(), now) if duration else snoozes.unsnooze(lineages)
            )

    anyio.run(write)
    several = when(len(lineages) > 1, f" ({count(len(lineages), 'workload')})")
    click.echo(
        f"{name}{several} is "
        + (f"snoozed until {clock_time(now + duration, now)}." if duration else "not snoozed.")
    )


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "the shell"
