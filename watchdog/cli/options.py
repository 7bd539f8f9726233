"""The options that several commands share."""

import os
from pathlib import Path

import click

from watchdog.config.file import CREDENTIALS_VARIABLE, credentials_folder, find


def _export_credentials(ctx: click.Context, _: click.Parameter, given: Path | None) -> Path | None:
    """Sets $CREDENTIALS_DIRECTORY where systemd has not, so that our config and an ssh config can always use it."""
    if not os.environ.get(CREDENTIALS_VARIABLE) and (path := find(given)):
        os.environ[CREDENTIALS_VARIABLE] = str(credentials_folder(path.parent))
        ctx.call_on_close(lambda: os.environ.pop(CREDENTIALS_VARIABLE))
    return given


config = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    callback=_export_credentials,
    help="Default: $GPU_WATCHDOG_CONFIG, ~/.config/gpu-watchdog/config.toml, /etc/gpu-watchdog/config.toml.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


class Duration(click.ParamType[float]):
    """An argument such as 90m, in seconds."""

    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from watchdog.config.values import parse_duration

        try:
            return parse_duration(value)
        except ValueError as error:
            self.fail(f"{value} {error}", param, ctx)
