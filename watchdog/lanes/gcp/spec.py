"""Registers the GCP lane."""

from watchdog.lanes import Lane
from watchdog.lanes.gcp.settings import GcpTable
from watchdog.lanes.spec import LaneContext, LaneSpec


def _open(table: GcpTable, context: LaneContext) -> Lane:
    from watchdog.lanes.gcp.project import Project

    return Project(table, context.config, context.stack)


SPEC = LaneSpec(
    GcpTable, "GCP", _open, '[[gcp]]\nproject = {value}\n#ssh = {{ user = "watchdog" }}', "my-project"
)
