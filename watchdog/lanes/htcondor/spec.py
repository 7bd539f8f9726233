"""Registers the HTCondor lane, and has its `[[htcondor]]` table."""

from typing import Literal

from watchdog.config.schema import ClusterTable
from watchdog.config.values import Line, Target
from watchdog.lanes import Lane
from watchdog.lanes.spec import LaneContext, LaneSpec


class HtcondorTable(ClusterTable):
    """One pool."""

    section = "htcondor"

    name: Line
    login: Target | None = None
    sample_via: Literal["ssh", "prometheus"] = "ssh"


def _open(table: HtcondorTable, context: LaneContext) -> Lane:
    from watchdog.lanes.htcondor.lane import HtcondorLane

    return HtcondorLane(
        table, context.config.ssh_for(table), context.pool, context.config.prometheus_key(table)
    )


SPEC = LaneSpec(
    HtcondorTable, "HTCondor", _open, "[[htcondor]]\nname = {host}\nlogin = {value}", "submit.example.org"
)
