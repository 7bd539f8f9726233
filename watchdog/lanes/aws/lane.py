"""Turns an account's EC2 instances into workloads."""

import re
from collections import defaultdict
from dataclasses import replace
from urllib.parse import quote

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.aws.account import Account
from watchdog.lanes.aws.api import Ec2
from watchdog.lanes.aws.clusters import left_to_cluster
from watchdog.lanes.aws.instance_types import NO_GPUS
from watchdog.lanes.aws.lookups import Details, Lookups
from watchdog.lanes.aws.replies import Instance
from watchdog.lanes.aws.settings import AwsTable
from watchdog.lanes.declared import idle_ok, owner_in
from watchdog.lanes.routes import no_route, routes_for
from watchdog.model import EVERYTHING, Access, Endpoint, Listing, Share, SshOptions, Workload
from watchdog.model.subject import Billing
from watchdog.text import some_of

# Any other state, known or not, may be billing.
_HALTED = ("stopping", "stopped", "shutting-down", "terminated")
# A region that hangs must not use up the time that the whole listing has.
REGION_SECONDS = 5 * 60
_USER_TAG = "watchdog-ssh-user"
_USER = re.compile(r"[A-Za-z_][\w.-]{0,31}", re.ASCII)
_REFUSED = (
    "The user depends on the image: ubuntu on Ubuntu, ec2-user on Amazon Linux and RHEL, admin on Debian. "
    f"Set ssh.user for this lane or the instance's tag {_USER_TAG}, and check that it has the public key."
)
_CONSOLES = {"cn-": "console.amazonaws.cn", "us-gov-": "console.amazonaws-us-gov.com"}


class AwsLane:
    """The lane for some regions of one AWS account, in which each instance with NVIDIA GPUs is a workload."""

    def __init__(self, table: AwsTable, ssh: SshOptions, account: Account) -> None:
        self.account = account
        self._table = table
        self._ssh = ssh
        self._lookups: dict[str, Lookups] = {}

    async def discover(self) -> Listing:
        regions = await self.account.regions()
        listed: dict[str, Listing] = {}
        failed: dict[str, str] = {}

        async def list_one(ec2: Ec2) -> None:
            try:
                with anyio.fail_after(REGION_SECONDS):
                    listed[ec2.region] = await self._list(ec2)
            except WatchdogError as error:
                failed[ec2.region] = str(error)
            except TimeoutError:
                failed[ec2.region] = "the listing took too long. It is tried again."

        async with anyio.create_task_group() as tasks:
            for ec2 in regions:
                tasks.start_soon(list_one, ec2)
        parts, unseen = [listed[region] for region in sorted(listed)], _by_cause(failed)
        if not parts:
            return Listing(errors={EVERYTHING: " ".join(dict.fromkeys(unseen.values()))})
        return Listing(
            # Two regions can list one instance only if api_url sends both to one place.
            tuple({each.id: each for part in parts for each in part.workloads}.values()),
            unseen | {scope: why for part in parts for scope, why in part.errors.items()},
            tuple(lineage for part in parts for lineage in part.halted),
            remarks=tuple(dict.fromkeys(remark for part in parts for remark in part.remarks)),
        )

    async def _list(self, ec2: Ec2) -> Listing:
        instances, unseen = await ec2.instances()
        lookups = self._lookups.setdefault(ec2.region, Lookups(ec2))
        workloads, halted, remarks = [], [], []
        gaps: dict[str, list[str]] = defaultdict(list)
        # AWS lists them in no order, and a remark that changes is logged again.
        for instance in sorted(instances, key=lambda each: each.instance_id):
            left_out = None if self._table.watch_cluster_nodes else left_to_cluster(instance)
            if instance.instance_state.name in _HALTED:
                if not left_out and lookups.gpus_without_asking(instance.instance_type) != NO_GPUS:
                    halted.append(instance.lineage)
            elif (await lookups.gpus(instance.instance_type))[0] == NO_GPUS:
                continue
            elif left_out:
                remarks.append(left_out)
            else:
                details = await lookups.details(instance)
                workloads.append(self._workload(instance, ec2.region, details))
                for gap in details.gaps:
                    gaps[gap].append(instance.title)
        remarks += (f"{some_of(names)}: {gap}" for gap, names in gaps.items())
        return Listing(tuple(workloads), unseen, tuple(halted), remarks=tuple(remarks))

    def _workload(self, instance: Instance, region: str, details: Details) -> Workload:
        tags, terms = instance.tags, instance.instance_lifecycle
        started = instance.launch_time.timestamp() if instance.launch_time else None
        where = (
            "AWS",
            self._table.name or self._table.profile,
            instance.placement.availability_zone or region,
        )
        return Workload(
            id=f"{instance.lineage}:{int(started or 0)}",
            lineage=instance.lineage,
            lane="aws",
            name=instance.title,
            provider_id=instance.instance_id,
            place=", ".join(
                filter(
                    None, (" ".join(filter(None, where)), terms.replace("capacity-block", "Capacity Block"))
                )
            ),
            scope=region,
            stage="booting" if instance.instance_state.name == "pending" else "running",
            owner=self._owner(tags),
            labels=tags,
            gpu_count=details.gpus.number,
            gpu_type=details.gpus.model,
            usd_per_hour=details.price,
            price_is_estimate=details.price_is_estimate,
            billing=_billing(instance),
            started=started,
            deadline=details.deadline,
            link=_link(region, instance.instance_id),
            idle_ok=idle_ok(instance.title, labels=tags),
            access=self._access(instance),
        )

    def _owner(self, tags: dict[str, str]) -> str | None:
        wanted = (self._table.owner_tag or "").lower()
        named = next((value for key, value in tags.items() if key.lower() == wanted), "")
        return owner_in({"owner": named}) or owner_in(tags)

    def _access(self, instance: Instance) -> Access:
        if (state := instance.instance_state.name) != "running":
            return Access(obstacle=f"the instance is {state}")
        ignore = "A rule with ignore = true silences this."
        if instance.is_windows:
            return Access(obstacle=f"it runs Windows, which the probe cannot sample. {ignore}")
        if instance.operator.managed:
            service = instance.operator.principal or "an AWS service"
            return Access(obstacle=f"it is run by {service}, which lets nobody log in. {ignore}")
        connect, external = self._table.connect, instance.ip_address or instance.ipv6_address
        routes = routes_for(connect, external, instance.private_ip_address)
        if connect == "auto" and not instance.ip_address and instance.ipv6_address:
            # Few control hosts can reach IPv6, so this instance is most likely meant to be reached privately.
            routes += routes_for("internal", None, instance.private_ip_address)
        if not routes:
            return Access(obstacle=no_route(connect))
        tagged = instance.tags.get(_USER_TAG, "")
        ssh = replace(self._ssh, user=tagged if _USER.fullmatch(tagged) else self._ssh.user or "ubuntu")
        endpoint = Endpoint(instance.title, routes[0].address, ssh, routes=routes, identity=instance.lineage)
        return Access((Share(endpoint),), phase_log=self._table.phase_log, refusal_advice=_REFUSED)


def _by_cause(failed: dict[str, str]) -> dict[str, str]:
    """Returns each region's error, in words that all the regions with that error share."""
    alike = {why: sorted(region for region in failed if failed[region] == why) for why in failed.values()}
    return {region: f"{some_of(alike[why], 5)}: {why}" for region, why in sorted(failed.items())}


def _billing(instance: Instance) -> Billing:
    if instance.instance_lifecycle == "capacity-block":
        return "prepaid"
    return "reserved" if instance.capacity_reservation_id else "running"


def _link(region: str, instance_id: str) -> str:
    hosts = (host for start, host in _CONSOLES.items() if region.startswith(start))
    host = next(hosts, f"{region}.console.aws.amazon.com")
    return f"https://{host}/ec2/home?region={region}#InstanceDetails:instanceId={quote(instance_id)}"
