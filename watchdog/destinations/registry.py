"""The one list of destinations. Each is a module with a `SPEC`, which is imported when it is first needed."""

import importlib
from typing import Any

from watchdog.destinations.spec import DestinationSpec

MODULES = [
    "watchdog.destinations.telegram.spec",
    "watchdog.destinations.slack.spec",
    "watchdog.destinations.email.spec",
    "watchdog.destinations.webhook.spec",
    "watchdog.destinations.alertmanager.spec",
]


def destination_specs() -> dict[str, DestinationSpec[Any]]:
    """Returns every destination's spec, by the name of its table in the config."""
    specs: list[DestinationSpec[Any]] = [importlib.import_module(module).SPEC for module in MODULES]
    return {spec.table.section: spec for spec in specs}
