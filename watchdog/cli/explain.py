import functools
import json
import time
from pathlib import Path

import click

from watchdog.cli import options
from watchdog.config.state_dir import state_dir
from watchdog.errors import ConfigError
from watchdog.policy.thresholds import Rulebook
from watchdog.reports.explain import find
from watchdog.reports.explanation import Explanation, View
from watchdog.store.liveness import is_running
from watchdog.store.reader import StateReader
from watchdog.text import clean

# An array can have thousands of tasks of one name.
_MOST = 5


@click.command("explain")
@click.argument("name")
@click.option(
    "--ended", is_flag=True, help="The runs that have ended, even if another of that name is running."
)
@options.config
@options.as_json
def command(name: str, ended: bool, config_file: Path | None, as_json: bool) -> None:
    """Say why a workload did or did not alert, and what happens next or what became of it.

    NAME can also be an id or a job id. With --json, each workload is one object on a line.
    """
    if not name.strip():
        raise click.UsageError("NAME is empty. Give a name, an id or a job id.")
    folder, rules = state_dir(config_file), functools.cache(lambda: _rules(config_file))
    with StateReader(folder) as reader:
        found = find(reader, name.strip(), only_ended=ended)
        for each in found[:_MOST]:
            explanation = each.explain(rules, View(time.time()))
            if as_json:
                click.echo(json.dumps(explanation.fields))
            else:
                _print(explanation)
    have_ended = found[0].row["state"] == "ended"
    if more := found[_MOST:]:
        ids = ", ".join(each.row["provider_id"] or each.row["id"] for each in more[:10])
        running = f"{len(more)} more have this name. Give an id from `gpu-watchdog status --json`."
        click.echo(
            clean(f"More ended before these, such as {ids}.", 1000) if have_ended else running, err=as_json
        )
    if not have_ended and not is_running(folder):
        click.echo("No daemon is running, so nothing will be sent.", err=as_json)


def _print(explanation: Explanation) -> None:
    click.secho(clean(f"{explanation.fields['name']} ({explanation.fields['id']})", 400), bold=True)
    for title, lines in explanation.sections.items():
        for number, line in enumerate(lines):
            shown = line if title == "Samples" else clean(line, 1000)
            click.echo(f"  {click.style(f'{title * (not number):8}', bold=True)} {shown}")
    click.echo()


def _rules(config_file: Path | None) -> Rulebook:
    from watchdog.plugins import load_config

    try:
        return load_config(config_file).rules
    except ConfigError:
        click.echo("The config has mistakes, so the default rules stand in. `doctor` names them.", err=True)
        return Rulebook()
