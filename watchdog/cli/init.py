import json
import os
from pathlib import Path
from typing import Any

import click

from watchdog.cli import options
from watchdog.config.file import PLACES, expand_path
from watchdog.config.state_dir import SYSTEM_STATE
from watchdog.config.values import parse_target
from watchdog.destinations.registry import destination_specs
from watchdog.errors import WatchdogError
from watchdog.lanes.registry import lane_specs
from watchdog.lanes.spec import LaneSpec
from watchdog.text import when

_POLICY = """\
[policy]
escalate_at_usd = 50            # any waste turns loud once it has cost this much
#advisory_after = "30m"         # silent
#escalation_after = "60m"       # loud
"""


@click.command("init")
@click.argument("wanted", nargs=-1, required=True, metavar="LANE[=VALUE]... [DESTINATION]...")
@options.config
def command(wanted: tuple[str, ...], config_file: Path | None) -> None:
    """Write a short starter config. An existing one is never overwritten.

    \b
    gpu-watchdog init gcp=my-project runpod slurm=login.example.org host=you@gpu-box
    gpu-watchdog init slurm=login.example.org slack email    # in place of Telegram
    """
    path = expand_path(str(config_file or os.environ.get("GPU_WATCHDOG_CONFIG") or PLACES[0]))
    known, destinations = lane_specs(), destination_specs()
    lanes = [each.partition("=")[::2] for each in dict.fromkeys(wanted) if each not in destinations]
    if unknown := [lane for lane, _ in lanes if lane not in known]:
        if unknown[0] in destinations:
            raise click.UsageError(f"{unknown[0]} takes no value. Name it alone, then edit its table.")
        raise click.UsageError(
            f"{unknown[0]!r} is not a lane. The lanes are {', '.join(known)}. "
            f"Alerts can go to {', '.join(destinations)}."
        )
    if not lanes:
        raise click.UsageError(f"Name at least one lane: {', '.join(known)}.")
    chosen = [spec for name, spec in destinations.items() if name in wanted]
    # Commands that an administrator runs must find the system service's state.
    state = when(str(path) == PLACES[-1] and path.is_relative_to("/etc"), f'state_dir = "{SYSTEM_STATE}"\n')
    parts = [
        f"# Every key is described in docs/configuration.md.\n{state}",
        *(spec.starter for spec in chosen or [spec for spec in destinations.values() if spec.suggestion]),
        _POLICY,
        *(_table(known[lane], value) for lane, value in lanes),
    ]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(parts))
    except FileExistsError:
        raise WatchdogError(f"{path} exists already. Edit it, or give another --config.") from None
    except OSError as error:
        raise WatchdogError(f"{path} cannot be written ({error.strerror}). Give another --config.") from None
    has_examples = any(known[lane].example and not value.strip() for lane, value in lanes)
    has_examples |= any(not spec.suggestion for spec in chosen)
    edit = "Replace the example values in it, then" if has_examples else "Next,"
    click.echo(f"Wrote {path}.\n{edit} run: gpu-watchdog doctor" + when(config_file, f" --config {path}"))


def _table(spec: LaneSpec[Any], value: str) -> str:
    value = host = value.strip() or spec.example
    if "{host}" in spec.starter:
        try:
            host = parse_target(value)[1]
        except ValueError as error:
            raise click.UsageError(f"{value!r} {error}") from None
    template = spec.starter if value else spec.starter.partition("\n")[0]
    return template.format(value=json.dumps(value, ensure_ascii=False), host=json.dumps(host)) + "\n"
