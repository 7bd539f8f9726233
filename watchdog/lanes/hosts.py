"""Plain SSH hosts, listed in the config."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from watchdog.config.load import Config, endpoint_at
from watchdog.config.schema import ScrapedTable
from watchdog.config.values import Amount, Line, Target, parse_target
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.spec import LaneSpec
from watchdog.model import Access, Listing, Share, Workload


class HostTable(ScrapedTable):
    """One `[[host]]`."""

    section = "host"

    name: Line
    address: Target | None = None
    sample_via: Literal["ssh", "prometheus"] = "ssh"
    owner: Line | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    usd_per_hour: Amount | None = None
    shared: bool = False

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        yield from super().mistakes(key, table, config)
        if "address" not in table and isinstance(table.get("name"), str):
            try:
                parse_target(table["name"])
            except ValueError:
                yield f"{key}.address is missing, and the name cannot serve as one. Add it."


class HostLane:
    """Lists all the hosts of the config. It asks nobody, so it never fails."""

    def __init__(self, config: Config) -> None:
        self._listing = Listing(tuple(_workload(table, config) for table in config.tables(HostTable)))

    async def discover(self) -> Listing:
        return self._listing


def _workload(table: HostTable, config: Config) -> Workload:
    address = table.address or table.name
    return Workload(
        id=f"host:{table.name}",
        lineage=f"host:{table.name}",
        lane="host",
        name=table.name,
        place=f"Host {address}",
        level="host",
        owner=table.owner,
        labels=table.labels,
        usd_per_hour=table.usd_per_hour,
        own_hardware=not table.usd_per_hour,
        idle_ok=idle_ok(labels=table.labels),
        shared=table.shared,
        access=Access(
            (Share(endpoint_at(address, config.ssh_for(table), table.name)),),
            phase_log=table.phase_log,
            prometheus=config.prometheus_key(table),
            blind_after=table.blind_after,
        ),
    )


SPEC = LaneSpec(
    HostTable,
    "",
    lambda _, context: HostLane(context.config),
    "[[host]]\nname = {host}\naddress = {value}\n#usd_per_hour = 2.49",
    "gpu-box.example.org",
    listed_as="hosts",
)
