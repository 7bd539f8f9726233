"""Turns an account's instances into workloads."""

import re
from dataclasses import replace

from watchdog import clock
from watchdog.lanes.declared import idle_ok, owner_in
from watchdog.lanes.fallback import Fallback
from watchdog.lanes.vast.api import Instance, Vast
from watchdog.lanes.vast.logins import Logins
from watchdog.lanes.vast.spec import VastTable
from watchdog.model import Access, Listing, Sample, Share, SshOptions, Workload
from watchdog.text import some_of, when
from watchdog.transport.pool import Pool

# In these, GPUs are not billed. The first is an instance that has no status yet.
_UNBILLED = ("", "created", "loading", "stopped", "offline")
_BILLED = ("running", "frozen")
_OBSTACLES = {
    "frozen": "the instance is frozen, and its GPUs still bill. Resume or stop it in the console.",
    "exited": "its container has exited or was outbid, though it is meant to run, and it may still bill. "
    "See its logs in the console.",
    "unknown": "Vast.ai has had no heartbeat from its host, and it may still bill.",
}
# A rental can end years from now, and the cost until then would only distract.
_NEAR_END = 7 * 86400
_HOURS_A_MONTH = 730
_PAIR = re.compile(r"([\w.-]+)=([^\s,;]+)")
_FALLBACK = Fallback(
    "Vast.ai",
    "instance",
    "A key that is added to the account reaches only later instances. To sample one over SSH, attach the key "
    "to it in the console, or check key_file under [ssh].",
)


class VastLane:
    """The lane for one Vast.ai account, in which each instance whose GPUs may be billing is a workload."""

    def __init__(
        self, table: VastTable, ssh: SshOptions, api: Vast, pool: Pool, discover_every: float
    ) -> None:
        self._table = table
        self._api = api
        self._every = discover_every
        self._logins = Logins(replace(ssh, user=table.ssh.user or "root"), pool, discover_every)

    async def discover(self) -> Listing:
        listed, unseen = await self._api.instances()
        with_gpus = [each for each in listed if each.num_gpus > 0]
        halted = [each for each in with_gpus if _is_halted(each)]
        live = [each for each in with_gpus if not _is_halted(each) and _is_nvidia(each)]
        await self._logins.check(each for each in live if each.actual_status == "running")
        workloads = tuple(map(self._workload, live))
        by_api = [each for each, made in zip(live, workloads, strict=True) if made.access.sampled_by]
        failed = ((each.title, error) for each in by_api if (error := self._logins.result(each)[1]))
        return Listing(
            workloads,
            unseen,
            tuple(each.lineage for each in halted),
            {each.run: self._sample(each) for each in by_api},
            storage=tuple((each.title, cost) for each in halted if (cost := _storage_a_month(each))),
            remarks=(*_FALLBACK.remarks(failed), *_left_out(with_gpus)),
        )

    def _workload(self, instance: Instance) -> Workload:
        labels, rebooting = dict(_PAIR.findall(instance.label)), instance.actual_status == "rebooting"
        # The console has no page for one instance, so a person needs its id.
        place = " ".join(filter(None, ("Vast.ai", self._table.name, "instance", instance.id)))
        price, left = instance.dph_total, (instance.end_date or 0) - clock.now().epoch
        return Workload(
            # Its start date may outlast a reboot.
            id=f"{instance.lineage}:rebooting" if rebooting else instance.run,
            lineage=instance.lineage,
            lane="vast",
            name=instance.title,
            level="pod",
            provider_id=instance.id,
            place=place + when(instance.is_bid, " (interruptible)"),
            stage="booting" if rebooting else "running",
            owner=owner_in(labels),
            labels=labels,
            gpu_count=instance.num_gpus,
            gpu_type=instance.gpu_name or None,
            usd_per_hour=price if price and price > 0 else None,
            price_is_estimate=instance.actual_status not in _BILLED,
            started=None if rebooting else instance.start_date,
            deadline=instance.end_date if 0 < left <= _NEAR_END else None,
            link="https://cloud.vast.ai/instances/",
            idle_ok=idle_ok(instance.label),
            access=self._access(instance),
        )

    def _access(self, instance: Instance) -> Access:
        """Returns SSH if that works, else Vast.ai's own figure, else what stands in the way of both."""
        if (status := instance.actual_status) != "running":
            return Access(obstacle=_OBSTACLES.get(status, f"the instance is {status}"))
        endpoint, error = self._logins.result(instance)
        shares = (Share(endpoint),) if endpoint else ()
        if endpoint and not error:
            return Access(shares, phase_log=self._table.phase_log)
        pooled = when(instance.num_gpus > 1, "; it has one figure for all the cards")
        return Access(shares, sampled_by=_FALLBACK.sampled_by(error) + pooled)

    def _sample(self, instance: Instance) -> Sample:
        util = instance.gpu_util
        percents = [] if util is None or util < 0 else [util] * instance.num_gpus
        return _FALLBACK.sample(instance.id, percents, self._logins.result(instance)[1], self._every)


def _is_halted(instance: Instance) -> bool:
    status = instance.actual_status
    return status in _UNBILLED or (status == "exited" and instance.intended_status != "running")


def _is_nvidia(instance: Instance) -> bool:
    return instance.gpu_arch.lower() in ("nvidia", "")


def _storage_a_month(instance: Instance) -> float:
    """Returns what a stopped instance still costs."""
    if instance.actual_status not in ("stopped", "exited") or not (instance.dph_total and instance.dph_base):
        return 0
    return max(0, round((instance.dph_total - instance.dph_base) * _HOURS_A_MONTH, 2))


def _left_out(instances: list[Instance]) -> list[str]:
    """Returns a remark on each kind of instance that its owner would expect to be watched, and that is not."""
    groups = {
        "the host is offline. Vast.ai bills nothing meanwhile": [
            each.title for each in instances if each.actual_status == "offline"
        ],
        "only NVIDIA's GPUs can be read": [
            each.title for each in instances if not _is_halted(each) and not _is_nvidia(each)
        ],
    }
    return [f"{some_of(names)}: not watched, as {why}." for why, names in groups.items() if names]
