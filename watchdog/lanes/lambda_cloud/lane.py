"""Turns an account's instances into workloads."""

import re
from dataclasses import replace

from watchdog.lanes.declared import idle_ok, owner_in
from watchdog.lanes.lambda_cloud.api import Instance, LambdaCloud
from watchdog.lanes.lambda_cloud.spec import LambdaTable
from watchdog.lanes.routes import no_route
from watchdog.model import Access, Endpoint, Listing, Share, SshOptions, Workload
from watchdog.text import when

# There is no stopped state, so any other status, known or not, may be billing.
_ENDED = ("terminating", "terminated", "preempted")
_UP = ("active", "unhealthy")
_REFUSED = (
    "An instance is launched with one key alone: append the watchdog's public key to ~/.ssh/authorized_keys "
    "on it, by hand or with cloud-init. Or check user and key_file under [ssh]."
)


class LambdaLane:
    """The lane for one Lambda account, in which each instance with GPUs is a workload."""

    def __init__(self, table: LambdaTable, ssh: SshOptions, api: LambdaCloud) -> None:
        self._table = table
        self._ssh = replace(ssh, user=ssh.user or "ubuntu")
        self._api = api

    async def discover(self) -> Listing:
        listed, unseen = await self._api.instances()
        with_gpus = [each for each in listed if each.instance_type.specs.gpus > 0]
        return Listing(
            tuple(self._workload(each) for each in with_gpus if each.status not in _ENDED),
            unseen,
            tuple(_lineage(each) for each in with_gpus if each.status in _ENDED),
        )

    def _workload(self, instance: Instance) -> Workload:
        kind, booting = instance.instance_type, instance.status == "booting"
        key_names = {"ssh-key": ",".join(instance.ssh_key_names)} if instance.ssh_key_names else {}
        labels = key_names | {tag.key: tag.value for tag in instance.tags if tag.key}
        place = " ".join(filter(None, ("Lambda", self._table.name, instance.region.name)))
        cents = kind.price_cents_per_hour
        return Workload(
            # No time changes with a restart, so only a boot that is seen parts two runs.
            id=_lineage(instance) + when(booting, ":0"),
            lineage=_lineage(instance),
            lane="lambda",
            name=instance.name or instance.id,
            provider_id=instance.id,
            place=place + when(instance.status == "unhealthy", ", unhealthy"),
            stage="booting" if booting else "running",
            owner=owner_in(labels),
            labels=labels,
            gpu_count=kind.specs.gpus,
            gpu_type=re.sub(r" ?\(.*", "", kind.gpu_description) or None,
            usd_per_hour=cents / 100 if cents and cents > 0 else None,
            billing="until-terminated",
            started=instance.first_healthy.timestamp() if instance.first_healthy and not booting else None,
            link="https://cloud.lambda.ai/instances",
            idle_ok=idle_ok(instance.name, labels=labels),
            access=self._access(instance),
        )

    def _access(self, instance: Instance) -> Access:
        if instance.status not in _UP:
            return Access(obstacle=f"the instance is {instance.status}")
        if not (address := instance.ip if self._table.connect == "external" else instance.private_ip):
            return Access(obstacle=no_route(self._table.connect))
        endpoint = Endpoint(instance.name or instance.id, address, self._ssh, identity=_lineage(instance))
        return Access((Share(endpoint),), phase_log=self._table.phase_log, refusal_advice=_REFUSED)


def _lineage(instance: Instance) -> str:
    return f"lambda:{instance.id}"
