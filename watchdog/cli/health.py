from pathlib import Path

import click

from watchdog import clock
from watchdog.cli import options
from watchdog.config.state_dir import state_dir
from watchdog.model import Moment
from watchdog.policy.gaps import elapsed, patience
from watchdog.store.liveness import is_running
from watchdog.store.reader import StateReader
from watchdog.text import span


@click.command("health")
@options.config
def command(config_file: Path | None) -> None:
    """Check the running daemon. Exits 1 if sweeps have stopped or alerts are not being delivered."""
    problems, age = _check(state_dir(config_file))
    click.echo("\n".join(f"unhealthy: {why}" for why in problems) or f"healthy: last sweep {span(age)} ago")
    raise SystemExit(bool(problems))


def _check(folder: Path) -> tuple[list[str], float]:
    if not is_running(folder):
        return [f"no daemon is running on {folder}."], 0
    with StateReader(folder) as reader:
        swept, problems = reader.metadata("swept"), reader.metadata("problems") or []
    if not swept:
        return ["the daemon has not finished a sweep yet."], 0
    age = elapsed(Moment(swept["epoch"], swept["steady"], swept["clock"]), clock.now())
    if age > patience(swept["every"]):
        problems.insert(0, f"the last saved sweep was {span(age)} ago. The daemon's log may say why.")
    return problems, age
