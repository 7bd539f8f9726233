"""The one list of lanes. Each is a module with a `SPEC`, which is imported when it is first needed."""

import importlib
from typing import Any

from watchdog.lanes.spec import LaneSpec

MODULES = [
    "watchdog.lanes.gcp.spec",
    "watchdog.lanes.runpod.spec",
    "watchdog.lanes.aws.spec",
    "watchdog.lanes.lambda_cloud.spec",
    "watchdog.lanes.vast.spec",
    "watchdog.lanes.slurm.spec",
    "watchdog.lanes.kubernetes.spec",
    "watchdog.lanes.htcondor.spec",
    "watchdog.lanes.hosts",
]


def lane_specs() -> dict[str, LaneSpec[Any]]:
    """Returns every lane's spec, by the name of its table in the config."""
    specs: list[LaneSpec[Any]] = [importlib.import_module(module).SPEC for module in MODULES]
    return {spec.table.section: spec for spec in specs}
