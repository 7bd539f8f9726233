"""The options that several commands share."""

from pathlib import Path

import click

config = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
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
