"""The projects that a one-off command looks at."""

import click

from watchdog.config.load import Config
from watchdog.lanes.gcp.settings import GcpTable

project = click.option("--project", help="Default: those in the config.")


def tables(config: Config, named: str | None) -> list[GcpTable]:
    """A project that is not in the config is read with the credentials of the first that is."""
    known = config.tables(GcpTable)
    if not named:
        return known
    return [t for t in known if t.project == named] or [
        (known or [GcpTable(project=named)])[0].model_copy(update={"project": named})
    ]
