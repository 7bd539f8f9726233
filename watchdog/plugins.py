"""Joins the config reader, which knows no lane or destination, to the two registries."""

from pathlib import Path

from watchdog.config.load import Config, load
from watchdog.destinations.registry import destination_specs
from watchdog.lanes.registry import lane_specs


def load_config(
    given: Path | None, *, required: bool = False, lanes: bool = False, destinations: bool = False
) -> Config:
    """Reads the config. `lanes` and `destinations` say whose files and secrets the command needs."""
    tables = [spec.table for specs in (destination_specs(), lane_specs()) for spec in specs.values()]
    return load(given, tables, required=required, lanes=lanes, destinations=destinations)


def destination_advice() -> str:
    """Says what to add to a config that has no destination."""
    return " or ".join(spec.suggestion() for spec in destination_specs().values() if spec.suggestion)
