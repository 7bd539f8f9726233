"""The Compute Engine calls that the lane makes, and the shapes that they return."""

import re
from typing import Any
from urllib.parse import quote

from pydantic import AwareDatetime, Field

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES
from watchdog.lanes.gcp import refusals
from watchdog.lanes.paging import PackedRows, all_pages
from watchdog.lanes.rows import Row, Text, read
from watchdog.model import EVERYTHING
from watchdog.text import when
from watchdog.transport.allowed import Allowed
from watchdog.transport.backoff import Backoff
from watchdog.transport.http import Reader, Response

# The read quota is refilled each minute, which the fourth wait reaches.
_FIRST_THROTTLE_WAIT = 8
_FIELDS = (
    "kind,nextPageToken,unreachables,warning,items/*/warning,items/*/instances(id,name,status,machineType,"
    "labels,guestAccelerators,lastStartTimestamp,networkInterfaces,scheduling,resourceStatus,"
    "serviceAccounts/email{metadata})"
)
_API = "Compute Engine"
_ZONE = re.compile(r"[a-z]+-[a-z]+[0-9]+-[a-z0-9]+")
_INCOMPLETE = ("PARTIAL_SUCCESS", "UNREACHABLE")


class Accelerator(Row):
    """GPUs of one type that are attached to a VM."""

    accelerator_type: Text
    accelerator_count: int


class AccessConfig(Row):
    """The external address of a network interface."""

    nat_ip: Text | None = Field(None, alias="natIP")


class Interface(Row):
    """A VM's network interface."""

    name: Text = "nic0"
    network_ip: Text | None = Field(None, alias="networkIP")
    access_configs: list[AccessConfig] = Field(default_factory=list)


class Duration(Row):
    """A length of time."""

    seconds: int = 0


class Scheduling(Row):
    """How a VM was bought, and the time limit that it was given."""

    provisioning_model: str = ""
    preemptible: bool = False
    termination_time: AwareDatetime | None = None
    max_run_duration: Duration = Field(default_factory=Duration)
    instance_termination_action: str = ""


class Deadline(Row):
    """When Google will end this run of a VM."""

    termination_timestamp: AwareDatetime | None = None


class Consumption(Row):
    """The reservation that a VM runs in."""

    consumed_reservation: str = ""


class ServiceAccount(Row):
    """The account that a VM runs as."""

    email: Text = ""


class EffectiveMetadata(Row):
    """The settings in force on a VM, its project's included."""

    enable_oslogin_metadata_value: bool = False
    enable_guest_attributes_metadata_value: bool | None = None


class ResourceStatus(Row):
    """The values that Google has worked out for a VM."""

    effective_instance_metadata: EffectiveMetadata = Field(default_factory=EffectiveMetadata)
    scheduling: Deadline = Field(default_factory=Deadline)
    reservation_consumption_info: Consumption = Field(default_factory=Consumption)


class _Item(Row):
    """One entry of a VM's metadata."""

    key: str
    value: str = Field("", repr=False)


class Metadata(Row):
    """A VM's custom metadata, which can hold secrets."""

    items: list[_Item] = Field(default_factory=list)


class Instance(Row):
    """A Compute Engine VM."""

    id: Text
    name: Text
    status: Text
    machine_type: str
    labels: dict[Text, Text] = Field(default_factory=dict)
    guest_accelerators: list[Accelerator] = Field(default_factory=list)
    last_start_timestamp: AwareDatetime | None = None
    network_interfaces: list[Interface] = Field(default_factory=list)
    scheduling: Scheduling = Field(default_factory=Scheduling)
    resource_status: ResourceStatus = Field(default_factory=ResourceStatus)
    service_accounts: list[ServiceAccount] = Field(default_factory=list)
    metadata: Metadata = Field(default_factory=Metadata)


class _Warning(Row):
    """A warning in a list, such as of an unreachable zone."""

    code: str = ""


class _Scope(Row):
    """The VMs of one zone."""

    instances: list[Any] = Field(default_factory=list)
    warning: _Warning = Field(default_factory=_Warning)


class _Page(Row):
    """One page of the list of VMs in all zones."""

    items: dict[str, _Scope]
    unreachables: list[str] = Field(default_factory=list)
    warning: _Warning = Field(default_factory=_Warning)
    next_page_token: str = ""


class _List(Row):
    """One page of any other list."""

    items: list[Any] = Field(default_factory=list)
    next_page_token: str = ""


class _Attribute(Row):
    """One guest attribute."""

    key: str
    value: str = ""


class _Attributes(Row):
    """The guest attributes in one namespace."""

    items: list[_Attribute] = Field(default_factory=list)


class _AttributeReply(Row):
    """The reply to `getGuestAttributes`."""

    query_value: _Attributes = Field(default_factory=_Attributes)


class Throttled(WatchdogError):
    """Google refused a request because the project's read quota is used up."""


class Forbidden(WatchdogError):
    """The credentials may not read guest attributes."""


class Compute:
    """A read-only client for one project's Compute Engine API."""

    ALLOWED = Allowed(
        (
            "/compute/v1/projects/{project}",
            "/compute/v1/projects/{project}/aggregated/instances",
            "/compute/v1/projects/{project}/regions",
            "/compute/v1/projects/{project}/zones/{zone}/instances/{id}/getGuestAttributes",
            "/compute/v1/projects/{project}/zones/{zone}/machineTypes",
            "/compute/v1/projects/{project}/zones/{zone}/machineTypes/{name}",
        )
    )

    def __init__(self, reader: Reader, project: str, *, metadata: bool) -> None:
        """`metadata` also asks for each VM's metadata, which holds start-up scripts and their secrets."""
        self._reader = reader
        self._project = project
        self._root = f"/compute/v1/projects/{quote(project, safe=':')}"
        mask = {"fields": _FIELDS.format(metadata=when(metadata, ",metadata"))}
        # Revisions of the API differ on these parameters, and the list is whole without them.
        self._extras = [mask | {"returnPartialSuccess": "true"}, mask, {}]
        self._throttled = Backoff(_FIRST_THROTTLE_WAIT)

    async def instances(self) -> tuple[list[tuple[str, Any]], dict[str, str]]:
        """Returns each VM's zone and raw row, and the reason for each zone that is missing."""
        rows = PackedRows[tuple[str, Any]]("Google's list of VMs")
        unseen: dict[str, str] = {}
        tokens = [""]
        while len(tokens) <= MOST_PAGES:
            page = await self._page(tokens[-1])
            failed = [name for name, scope in page.items.items() if scope.warning.code in _INCOMPLETE]
            for name in (*failed, *page.unreachables):
                zone = name.rpartition("/")[2]
                unseen[zone if _ZONE.fullmatch(zone) else EVERYTHING] = f"Google could not reach {zone}."
            if page.warning.code in _INCOMPLETE and not unseen:
                unseen[EVERYTHING] = "Google listed only some zones."
            for name, scope in page.items.items():
                rows.add((name.rpartition("/")[2], row) for row in scope.instances)
            if not page.next_page_token:
                return rows.unpacked(), unseen
            if page.next_page_token in tokens:
                break
            tokens.append(page.next_page_token)
        raise WatchdogError("Google's list of VMs never came to its last page.")

    async def attributes(self, zone: str, instance_id: str, namespace: str) -> dict[str, str]:
        """Returns a VM's guest attributes in one namespace: none, if they are turned off."""
        path = f"{self._root}/zones/{quote(zone, safe='')}/instances/{quote(instance_id, safe='')}"
        response = await self._reader.get(f"{path}/getGuestAttributes", {"queryPath": f"{namespace}/"})
        if response.status in (400, 404, 412):
            return {}
        if response.status == 403 and not refusals.is_throttled(response):
            fix = refusals.fix_for(response, _API, "Grant compute.instances.getGuestAttributes.")
            raise Forbidden(f"phases and host keys cannot be read. {fix}")
        reply = read(_AttributeReply, self._body(response), "A guest attribute")
        return {item.key: item.value for item in reply.query_value.items}

    async def one(
        self, path: str, params: dict[str, str] | None = None, *, optional: bool = False
    ) -> dict[str, Any]:
        """Returns the resource at a path under the project. An `optional` one that is missing is empty."""
        self._throttled.check()
        response = await self._reader.get(self._root + path, params)
        if optional and response.status == 400:
            raise refusals.failure(response, "Check the zone and the machine type.")
        return {} if optional and response.status == 404 else self._body(response)

    async def all(self, path: str) -> list[Any]:
        async def page(token: str) -> tuple[list[Any], str]:
            found = read(_List, await self.one(path, {"pageToken": token} if token else None), "A list")
            return found.items, found.next_page_token

        return await all_pages(page, "a list from Google")

    async def _page(self, token: str) -> _Page:
        self._throttled.check()
        paging = {"pageToken": token} if token else {}
        for refused, extras in enumerate(self._extras):
            response = await self._reader.get(f"{self._root}/aggregated/instances", extras | paging)
            if response.status == 200:
                self._extras = self._extras[refused:]
            if response.status != 400:
                break
        body = self._body(response)
        # A page can have no items, but a reply with nothing that we asked for is not from Compute.
        if body.keys() & {"nextPageToken", "unreachables", "warning"} or "instanceAggregatedList" in str(
            body.get("kind")
        ):
            body.setdefault("items", {})
        return read(_Page, body, "The list of VMs")

    def _body(self, response: Response) -> dict[str, Any]:
        body = response.json()
        if response.status == 200 and body is not None:
            self._throttled.succeeded()
            return body
        if refusals.is_throttled(response):
            throttled = Throttled(
                f"Google is throttling reads in {self._project}; its quota is shared with gcloud."
            )
            self._throttled.failed(throttled)
            raise throttled
        if response.status in (400, 404):
            raise refusals.failure(response, "Check project, which is the project's id and not its name.")
        raise refusals.failure(
            response, refusals.fix_for(response, _API, "Give the credentials roles/compute.viewer.")
        )
