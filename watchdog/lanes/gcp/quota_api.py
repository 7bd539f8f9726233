"""Reads a project's quotas and machine types."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import quote

from pydantic import Field

from watchdog.errors import WatchdogError
from watchdog.lanes.gcp.api import Compute
from watchdog.lanes.gcp.quota import GLOBAL, Quota
from watchdog.lanes.rows import Row, Text, read
from watchdog.model import Machine


class _Quota(Row):
    """One quota's limit and use."""

    metric: Text
    limit: float | None = None
    usage: float = 0


class _Scope(Row):
    """The quotas of the project, or of one region."""

    name: Text = GLOBAL
    quotas: list[_Quota] = Field(default_factory=list)


class _Accelerator(Row):
    """Accelerators of one type that are built into a machine type."""

    guest_accelerator_type: Text
    guest_accelerator_count: int


class MachineType(Row):
    """A Compute Engine machine type, with its vCPUs and built-in GPUs."""

    name: Text
    guest_cpus: int
    accelerators: list[_Accelerator] = Field(default_factory=list)

    @property
    def gpus(self) -> tuple[int, str]:
        cards = [each for each in self.accelerators if each.guest_accelerator_type.startswith("nvidia")]
        return sum(each.guest_accelerator_count for each in cards), cards[
            0
        ].guest_accelerator_type if cards else ""


class QuotaApi:
    """Reads a project's quotas, and the machine types that say how much of them a VM takes."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._types: dict[str, MachineType] = {}

    async def quotas(self) -> dict[tuple[str, str], Quota]:
        """Returns the GPU and vCPU quotas, by scope and metric. A region that reports none is left out."""
        project = read(_Scope, await self._compute.one("", {"fields": "quotas"}), "The project")
        regions = (read(_Scope, row, "A region") for row in await self._compute.all("/regions"))
        return {
            (scope, each.metric): Quota(scope, each.metric, each.limit, each.usage)
            for scope, quotas in (
                (GLOBAL, project.quotas),
                *((region.name, region.quotas) for region in regions),
            )
            for each in quotas
            if each.limit is not None
            and ("GPUS" in each.metric or "CPUS" in each.metric)
            and "COMMITTED" not in each.metric
        }

    async def machine_type(self, zone: str, name: str) -> MachineType | None:
        found = await self._compute.one(
            f"/zones/{quote(zone, safe='')}/machineTypes/{quote(name, safe='')}", optional=True
        )
        return read(MachineType, found, "A machine type") if found else None

    async def type_names(self, zone: str) -> list[str]:
        rows = await self._compute.all(f"/zones/{quote(zone, safe='')}/machineTypes")
        return [read(MachineType, row, "A machine type").name for row in rows]

    async def with_sizes(self, machines: Iterable[Machine]) -> list[Machine]:
        """Returns the machines with their vCPUs and built-in GPUs filled in, where Google knows the type."""
        found = []
        for machine in machines:
            if machine.machine_type not in self._types:
                with contextlib.suppress(WatchdogError):
                    if known := await self.machine_type(machine.workload.scope, machine.machine_type):
                        self._types[machine.machine_type] = known
            if kind := self._types.get(machine.machine_type):
                machine = replace(
                    machine, cpus=kind.guest_cpus, accelerator=machine.accelerator or kind.gpus[1]
                )
            found.append(machine)
        return found
