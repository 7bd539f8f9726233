"""Registers the GCP lane."""

from watchdog import clock
from watchdog.findings import Findings
from watchdog.lanes import Lane
from watchdog.lanes.gcp.settings import GcpTable
from watchdog.lanes.spec import LaneContext, LaneSpec


def _open(table: GcpTable, context: LaneContext) -> Lane:
    from watchdog.lanes.gcp.project import Project

    return Project(table, context.config, context.stack, context.pool)


async def _doctor(table: GcpTable, lane: Lane, findings: Findings) -> None:
    from watchdog.lanes.gcp.project import Project

    assert isinstance(lane, Project)
    for complaint in (await lane.read_run_files(clock.now().epoch))[1]:
        findings.note(f"gcp {table.project}", complaint)


SPEC = LaneSpec(
    GcpTable,
    "GCP",
    _open,
    '[[gcp]]\nproject = {value}\n#ssh = {{ user = "watchdog" }}',
    "my-project",
    _doctor,
)
