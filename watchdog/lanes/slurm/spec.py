"""Registers the Slurm lane, and has its `[[slurm]]` table."""

from typing import Annotated, Literal

from pydantic import Field

from watchdog.config.schema import ClusterTable
from watchdog.config.values import Interval, Line, Target, Users
from watchdog.lanes import Lane
from watchdog.lanes.spec import LaneContext, LaneSpec


class SlurmTable(ClusterTable):
    """One cluster."""

    section = "slurm"

    name: Line
    login: Target | None = None
    users: Annotated[Users, Field(min_length=1)] | None = None
    sample_via: Literal["ssh", "srun", "prometheus"] = "ssh"
    srun_every: Interval = 300.0
    gpu_order: Literal["auto", "pci", "minor"] = "auto"


def _open(table: SlurmTable, context: LaneContext) -> Lane:
    from watchdog.lanes.slurm.lane import SlurmLane

    config = context.config
    return SlurmLane(
        table,
        config.ssh_for(table),
        context.pool,
        config.prometheus_key(table),
        config.rules.base.contention_after,
    )


SPEC = LaneSpec(
    SlurmTable,
    "Slurm",
    _open,
    '[[slurm]]\nname = {host}\nlogin = {value}\n#users = ["*"]',
    "login.example.org",
)
