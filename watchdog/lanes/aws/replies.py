"""Reads EC2's XML, and has the shapes that the lane takes from it."""

from typing import Any
from xml.etree import ElementTree

from pydantic import AwareDatetime, Field

from watchdog.lanes.rows import Address, IfValid, Row, Text


def parse(body: bytes) -> dict[str, Any]:
    """Returns `{root: content}`, with sets as lists and empty elements as `None`, or `{}` if it is not XML."""
    try:
        root = ElementTree.fromstring(body)
        return {_name(root): _content(root)}
    except (ElementTree.ParseError, RecursionError, ValueError, LookupError):
        return {}


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _content(element: ElementTree.Element) -> Any:
    if not len(element):
        return (element.text or "").strip() or None
    if _name(element[0]) == "item":
        return [_content(child) for child in element]
    return {_name(child): _content(child) for child in element}


class State(Row):
    """Whether an instance runs."""

    name: Text


class Placement(Row):
    """Where an instance is."""

    availability_zone: Text = ""


class Operator(Row):
    """The AWS service that runs an instance for the account, if one does."""

    managed: bool = False
    principal: Text = ""


class Tag(Row):
    """A label on an instance."""

    key: Text = ""
    value: Text = ""


class Instance(Row):
    """An EC2 instance."""

    instance_id: Text
    instance_state: State
    instance_type: Text
    launch_time: AwareDatetime | None = None
    """Its latest start."""
    placement: Placement = Field(default_factory=Placement)
    ip_address: IfValid[Address] = None
    ipv6_address: IfValid[Address] = None
    private_ip_address: IfValid[Address] = None
    instance_lifecycle: Text = ""
    capacity_reservation_id: Text = ""
    platform: Text = ""
    operator: Operator = Field(default_factory=Operator)
    tag_set: list[Tag] = Field(default_factory=list)

    @property
    def tags(self) -> dict[str, str]:
        return {tag.key: tag.value for tag in self.tag_set if tag.key}

    @property
    def title(self) -> str:
        return self.tags.get("Name") or self.instance_id

    @property
    def lineage(self) -> str:
        return f"aws:{self.instance_id}"

    @property
    def is_windows(self) -> bool:
        return self.platform.lower() == "windows"


class Reservation(Row):
    """The instances that one request launched."""

    instances_set: list[Any] = Field(default_factory=list)


class Card(Row):
    """The GPUs of one model in an instance type."""

    name: Text = ""
    manufacturer: Text = ""
    count: int = 0
    """0 where it is a part of a card."""
    logical_gpu_count: int = 1


class GpuInfo(Row):
    """The GPUs of an instance type, or whatever else accelerates it."""

    gpus: list[Card] = Field(default_factory=list)


class InstanceType(Row):
    """An EC2 instance type."""

    instance_type: Text
    gpu_info: GpuInfo = Field(default_factory=GpuInfo)


class SpotPrice(Row):
    """The price of one type in one zone, from some time on."""

    instance_type: Text
    availability_zone: Text = ""
    spot_price: float
    timestamp: AwareDatetime


class CapacityReservation(Row):
    """Capacity that is held for the account, such as a Capacity Block."""

    capacity_reservation_id: Text
    end_date: AwareDatetime | None = None


class Region(Row):
    """A region that the account has enabled."""

    region_name: Text
