"""Turns a project's VMs into workloads."""

from dataclasses import replace
from typing import Literal
from urllib.parse import quote

from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok, owner_in
from watchdog.lanes.gcp import machines, provisioning
from watchdog.lanes.gcp.api import Compute, Instance
from watchdog.lanes.gcp.bucket import normal_prefix
from watchdog.lanes.gcp.gke import GkeNodes
from watchdog.lanes.gcp.guest import GuestAttributeCache, GuestAttributes
from watchdog.lanes.gcp.os_login import OsLogin
from watchdog.lanes.gcp.settings import GcpTable
from watchdog.lanes.routes import no_route, routes_for
from watchdog.lanes.rows import read
from watchdog.model import (
    EVERYTHING,
    Access,
    Endpoint,
    Listing,
    Machine,
    Route,
    Share,
    SshOptions,
    Tunnel,
    Workload,
)
from watchdog.text import some_of

# Any other status, known or not, may be billing for GPUs.
_STOPPING = ("STOPPING", "DEPROVISIONING")
_HALTED = (*_STOPPING, "STOPPED", "TERMINATED", "SUSPENDING", "SUSPENDED")
_BOOTING = ("PROVISIONING", "STAGING")


class GcpLane:
    """The lane for one Google Cloud project, in which each VM with GPUs is a workload."""

    def __init__(
        self, table: GcpTable, ssh: SshOptions, compute: Compute, os_login: OsLogin, gke: GkeNodes | None
    ) -> None:
        """`gke` is left out by commands that log in to nothing."""
        self._gke = gke
        self._os_login = os_login
        self._table = table
        self._ssh = ssh
        self._compute = compute
        self._guests = GuestAttributeCache(self._compute, table.phase_attribute)

    async def machines(self) -> Listing:
        """Lists the VMs without reading guest attributes or working out how to log in."""
        listed, unseen = await self._list()
        return Listing(errors=unseen, machines=tuple(machine for _, machine in listed))

    async def discover(self) -> Listing:
        listed, unseen = await self._list()
        with_gpus = [(vm, machine.workload) for vm, machine in listed if machine.workload.gpu_count]
        found = [(vm, workload) for vm, workload in with_gpus if vm.status not in _HALTED]
        running = {w.id: (w.scope, vm) for vm, w in found if w.stage == "running"}
        guests = await self._guests.read(running)
        if needs_os_login := any(_uses_os_login(vm) for _, vm in running.values()):
            await self._os_login.look_up()
        workloads = tuple(
            self._with_endpoint(w, vm, guests[w.id]) if w.id in guests else w for vm, w in found
        )
        remarks = (
            self._guests.remark,
            self._os_login.remark if needs_os_login else None,
            *self._bad_prefixes(listed),
        )
        return Listing(
            await self._gke.with_barriers(workloads) if self._gke else workloads,
            unseen,
            tuple(workload.lineage for vm, workload in with_gpus if vm.status in _HALTED),
            machines=tuple(machine for _, machine in listed),
            remarks=tuple(filter(None, remarks)),
        )

    async def _list(self) -> tuple[list[tuple[Instance, Machine]], dict[str, str]]:
        rows, unseen = await self._compute.instances()
        listed = []
        for zone, row in rows:
            try:
                vm = read(Instance, row, f"A VM in {zone}")
                listed.append((vm, self._machine(vm, zone)))
            except WatchdogError as error:
                unseen[f"gcp:{row['id']}" if isinstance(row, dict) and row.get("id") else EVERYTHING] = str(
                    error
                )
        return listed, unseen

    def _machine(self, vm: Instance, zone: str) -> Machine:
        workload = self._workload(vm, zone)
        return Machine(
            workload,
            _presence(vm, workload),
            vm.machine_type.rpartition("/")[2],
            next((each.accelerator_type.rpartition("/")[2] for each in vm.guest_accelerators), ""),
            spot=provisioning.model(vm) == "spot",
            run_prefix=normal_prefix(self._prefix_text(vm)),
            preemptible_quota=provisioning.takes_preemptible_quota(vm, workload.gpu_count or 0),
        )

    def _prefix_text(self, vm: Instance) -> str:
        return next((item.value for item in vm.metadata.items if item.key == self._table.run_prefix_key), "")

    def _bad_prefixes(self, listed: list[tuple[Instance, Machine]]) -> tuple[str, ...]:
        """Returns a remark on the VMs whose run prefix is none. It is not quoted, as metadata can hold secrets."""
        names = [
            vm.name for vm, machine in listed if self._prefix_text(vm).strip() and not machine.run_prefix
        ]
        why = f"the metadata {self._table.run_prefix_key} is not a prefix like gs://bucket/runs/1234"
        return (f"{some_of(names)}: {why}, so no run is followed. Correct it.",) if names else ()

    def _workload(self, vm: Instance, zone: str) -> Workload:
        machine_type = vm.machine_type.rpartition("/")[2]
        gpu_count, gpu_type = _gpus(vm, machine_type)
        running = vm.status not in ("PENDING", *_BOOTING)
        # Until a VM runs, its start time is that of its last run.
        started = vm.last_start_timestamp.timestamp() if running and vm.last_start_timestamp else None
        deadline = vm.resource_status.scheduling.termination_timestamp or vm.scheduling.termination_time
        return Workload(
            id=f"gcp:{vm.id}:{int(started or 0)}",
            lineage=f"gcp:{vm.id}",
            lane="gcp",
            name=vm.name,
            provider_id=vm.id,
            place=f"GCP {zone}{provisioning.words(vm)}",
            scope=zone,
            stage="running" if running else "booting" if vm.status in _BOOTING else "queued",
            owner=owner_in(vm.labels),
            labels=vm.labels,
            gpu_count=gpu_count,
            gpu_type=gpu_type,
            usd_per_hour=machines.price(machine_type, gpu_count, gpu_type, provisioning.model(vm)),
            price_is_estimate=True,
            billing="reserved" if provisioning.is_reserved(vm) else "running",
            started=started,
            deadline=deadline.timestamp() if deadline else None,
            link=f"https://console.cloud.google.com/compute/instancesDetail/zones/{quote(zone)}"
            f"/instances/{quote(vm.name)}?project={quote(self._table.project)}",
            idle_ok=idle_ok(labels=vm.labels),
            access=Access(
                obstacle=None if running else f"the VM is {vm.status}", phase_log=self._table.phase_log
            ),
        )

    def _with_endpoint(self, workload: Workload, vm: Instance, guest: GuestAttributes) -> Workload:
        """Returns the workload with its phase and its SSH endpoint, or with the reason that it has none."""
        routes, access = self._routes(vm, workload.scope), workload.access
        if not routes:
            access = replace(access, obstacle=no_route(self._table.connect))
        elif guest.host_keys is None:
            access = replace(access, obstacle=guest.problem)
        else:
            access = replace(access, shares=(Share(self._endpoint(workload, vm, routes, guest.host_keys)),))
        if _uses_os_login(vm):
            runs_as = next((account.email for account in vm.service_accounts), None)
            access = replace(access, refusal_advice=self._os_login.refusal_advice(runs_as))
        return replace(workload, stated_phase=guest.phase, access=access)

    def _endpoint(
        self, workload: Workload, vm: Instance, routes: tuple[Route, ...], host_keys: tuple[str, ...]
    ) -> Endpoint:
        user = self._os_login.user if _uses_os_login(vm) else self._ssh.user
        return Endpoint(
            vm.name,
            routes[0].address,
            replace(self._ssh, user=user),
            routes=routes,
            identity=workload.lineage,
            host_keys=host_keys,
        )

    def _routes(self, vm: Instance, zone: str) -> tuple[Route, ...]:
        table, nics = self._table, vm.network_interfaces
        external = next((each.nat_ip for nic in nics for each in nic.access_configs if each.nat_ip), None)
        internal = next((nic.network_ip for nic in nics if nic.network_ip), None)
        file = str(table.credentials_file) if table.credentials_file else None
        iap = [
            Route(vm.name, Tunnel(table.iap_url, table.project, zone, vm.name, nic.name, file))
            for nic in nics[:1]
        ]
        return tuple(iap) if table.connect == "iap" else routes_for(table.connect, external, internal, iap)


def _presence(vm: Instance, workload: Workload) -> Literal["starting", "running", "stopping", "halted"]:
    if vm.status in _HALTED:
        return "stopping" if vm.status in _STOPPING else "halted"
    return "running" if workload.stage == "running" else "starting"


def _uses_os_login(vm: Instance) -> bool:
    return vm.resource_status.effective_instance_metadata.enable_oslogin_metadata_value


def _gpus(vm: Instance, machine_type: str) -> tuple[int, str | None]:
    """Returns a VM's count and type of GPUs. Built-in ones may be listed as attached too, so are never added."""
    attached = [
        (each.accelerator_count, name)
        for each in vm.guest_accelerators
        if (name := machines.accelerator_name(each.accelerator_type))
    ]
    if attached:
        return sum(number for number, _ in attached), attached[0][1]
    return machines.built_in_gpus(machine_type)
