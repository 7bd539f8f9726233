import json
import os
from pathlib import Path

import click

from watchdog.cli import options
from watchdog.config.file import PLACES, expand_path
from watchdog.config.state_dir import SYSTEM_STATE
from watchdog.config.values import parse_target
from watchdog.errors import WatchdogError
from watchdog.text import when

_TOP = """\
# Every key is described in docs/configuration.md.
{state}
[telegram]                      # the token comes from $TELEGRAM_BOT_TOKEN, or credentials/telegram_bot_token
#chat_id = -1001234567890       # `gpu-watchdog doctor` finds yours

#[policy]
#advisory_after = "30m"         # silent
#escalation_after = "60m"       # loud
"""
# Each lane's table, and what stands in for a value that was not given.
_LANES = {
    "gcp": ('[[gcp]]\nproject = {value}\n#ssh = {{ user = "watchdog" }}', "my-project"),
    "runpod": (
        "[[runpod]]   # the key comes from $RUNPOD_API_KEY, or credentials/runpod_api_key\nname = {value}",
        "",
    ),
    "slurm": ('[[slurm]]\nname = {name}\nlogin = {value}\n#users = ["*"]', "login.example.org"),
    "kubernetes": ("[[kubernetes]]   # add prometheus_url to sample its pods\ncontext = {value}", ""),
    "htcondor": ("[[htcondor]]\nname = {name}\nlogin = {value}", "submit.example.org"),
    "host": ("[[host]]\nname = {name}\naddress = {value}\n#usd_per_hour = 2.49", "gpu-box.example.org"),
}


@click.command("init")
@click.argument("lanes", nargs=-1, required=True, metavar="LANE[=VALUE]...")
@options.config
def command(lanes: tuple[str, ...], config_file: Path | None) -> None:
    """Write a short starter config. An existing one is never overwritten.

    \b
    gpu-watchdog init gcp=my-project runpod slurm=login.example.org host=you@gpu-box
    """
    path = expand_path(str(config_file or os.environ.get("GPU_WATCHDOG_CONFIG") or PLACES[0]))
    tables = [_table(*lane.partition("=")[::2]) for lane in dict.fromkeys(lanes)]
    # Commands that an administrator runs must find the system service's state.
    state = (
        f'state_dir = "{SYSTEM_STATE}"\n' if str(path) == PLACES[-1] and path.is_relative_to("/etc") else ""
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join([_TOP.format(state=state), *tables]))
    except FileExistsError:
        raise WatchdogError(f"{path} exists already. Edit it, or give another --config.") from None
    except OSError as error:
        raise WatchdogError(f"{path} cannot be written ({error.strerror}). Give another --config.") from None
    edit = (
        "Replace the example values in it, then"
        if any("=" not in x and x not in ("runpod", "kubernetes") for x in lanes)
        else "Next,"
    )
    click.echo(f"Wrote {path}.\n{edit} run: gpu-watchdog doctor" + when(config_file, f" --config {path}"))


def _table(lane: str, value: str) -> str:
    if lane not in _LANES:
        raise click.UsageError(f"{lane!r} is not a lane. The lanes are {', '.join(_LANES)}.")
    template, example = _LANES[lane]
    value = name = value.strip() or example
    if "{name}" in template:
        try:
            name = parse_target(value)[1]
        except ValueError as error:
            raise click.UsageError(f"{value!r} {error}") from None
    if not value:
        template = template.partition("\n")[0]
    return template.format(value=json.dumps(value, ensure_ascii=False), name=json.dumps(name)) + "\n"
