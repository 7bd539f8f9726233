"""Which quotas a VM counts against, and whether one more would fit."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from watchdog.model import Machine

GLOBAL = "global"
# These families have no quota of their own.
_PLAIN_CPUS = ("N1", "E2", "F1", "G1", "CUSTOM")
# These are limited by their GPUs alone. A2_CPUS can read 0 and block nothing.
_GPU_FAMILIES = ("A2", "A3", "A4", "A4X", "G2", "G4")
# Google sells these only as spot or flex-start VMs, or in reservations.
_NO_STANDARD_QUOTA = ("NVIDIA_H200", "NVIDIA_B200", "NVIDIA_GB200", "NVIDIA_GB300")


class Quota(NamedTuple):
    """One limit of a project, and how much of it is in use."""

    scope: str
    """A region, or `GLOBAL`."""
    metric: str
    limit: float | None
    usage: float | None
    """Both are `None` for a quota that the API does not report. That is not a limit of 0."""

    @property
    def full(self) -> bool:
        return bool(self.limit and self.usage is not None and 0 < self.limit <= self.usage)


Quotas = Mapping[tuple[str, str], Quota]


class Size(NamedTuple):
    """What a VM's demands on quotas depend on."""

    zone: str
    machine_type: str
    gpus: int | None
    accelerator: str
    cpus: int | None
    preemptible: bool = False
    """It is a spot or flex-start VM, or another that counts against the quotas for those."""

    @property
    def gpu_model(self) -> str:
        """Its GPUs' name in quotas, such as `NVIDIA_A100_80GB`."""
        name = self.accelerator.upper().replace("-", "_")
        return re.sub(r"TESLA_|(?<=H[12]00)_\d+GB|(?<=MEGA)_\d+GB", "", name) or "NVIDIA"

    @property
    def needs_reservation(self) -> bool:
        """Whether there is no regional quota under which it could start."""
        return not self.preemptible and self.gpu_model in _NO_STANDARD_QUOTA


def demands(size: Size, quotas: Quotas) -> dict[tuple[str, str], float]:
    """Returns what a VM takes of each quota, by scope and metric."""
    region, family = size.zone.rpartition("-")[0], size.machine_type.partition("-")[0].upper()

    def regional(metric: str, preemptible: str) -> tuple[str, str]:
        # Preemptible VMs use the standard quota until a project is given one for them.
        own = quotas.get((region, preemptible))
        return region, preemptible if size.preemptible and own and own.limit else metric

    taken: dict[tuple[str, str], float] = {}
    if count := size.gpus:
        standard, preemptible = f"{size.gpu_model}_GPUS", f"PREEMPTIBLE_{size.gpu_model}_GPUS"
        taken[GLOBAL, "GPUS_ALL_REGIONS"] = count
        if size.gpu_model not in _NO_STANDARD_QUOTA:
            taken[regional(standard, preemptible)] = count
        elif size.preemptible:
            taken[region, preemptible] = count
    if size.cpus and family not in _GPU_FAMILIES:
        taken[GLOBAL, "CPUS_ALL_REGIONS"] = size.cpus
        taken[regional("CPUS" if family in _PLAIN_CPUS else f"{family}_CPUS", "PREEMPTIBLE_CPUS")] = size.cpus
    return taken


def holders(machines: Iterable[Machine], quotas: Quotas) -> dict[Quota, list[tuple[Machine, float]]]:
    """The global quotas and every one in use, each with the VMs that hold it."""
    shown = (
        q
        for q in quotas.values()
        if q.metric.endswith("_ALL_REGIONS") or q.usage or ("GPUS" in q.metric and (q.limit or 0) > 0)
    )
    found: dict[Quota, list[tuple[Machine, float]]] = {quota: [] for quota in shown}
    for metric in ("GPUS_ALL_REGIONS", "CPUS_ALL_REGIONS"):
        found.setdefault(look_up(quotas, (GLOBAL, metric)), [])
    for machine in machines:
        if machine.holds_quota:
            vm = machine.workload
            size = Size(
                vm.scope,
                machine.machine_type,
                vm.gpu_count,
                machine.accelerator,
                machine.cpus,
                machine.preemptible_quota,
            )
            for key, amount in demands(size, quotas).items():
                found.setdefault(look_up(quotas, key), []).append((machine, amount))
    return dict(
        sorted(found.items(), key=lambda each: (each[0].scope != GLOBAL, each[0].scope, each[0].metric))
    )


def look_up(quotas: Quotas, key: tuple[str, str]) -> Quota:
    return quotas.get(key) or Quota(*key, None, None)


def room_for(quota: Quota, amount: float) -> bool | None:
    if quota.limit is None or quota.usage is None:
        return None
    return quota.limit < 0 or quota.usage + amount <= quota.limit
