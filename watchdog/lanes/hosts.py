"""Plain SSH hosts, listed in the config."""

from watchdog.config.load import Config, endpoint_at
from watchdog.config.schema import HostTable
from watchdog.lanes.declared import idle_ok
from watchdog.model import Share, Snapshot, SshOptions, Workload


class HostLane:
    """The lane for the SSH hosts that the config lists, each of which is one workload."""

    def __init__(self, config: Config) -> None:
        self._snapshot = Snapshot(
            tuple(
                _workload(host, config.ssh_for(host), config.prometheus_key(host))
                for host in config.settings.host
            )
        )

    async def discover(self) -> Snapshot:
        return self._snapshot


def _workload(table: HostTable, ssh: SshOptions, prometheus: str | None) -> Workload:
    address = table.address or table.name
    return Workload(
        id=f"host:{table.name}",
        lineage=f"host:{table.name}",
        lane="host",
        name=table.name,
        place=f"Host {address}",
        owner=table.owner,
        labels=table.labels,
        usd_per_hour=table.usd_per_hour,
        own_hardware=not table.usd_per_hour,
        shares=(Share(endpoint_at(address, ssh, table.name)),),
        phase_log=table.phase_log,
        prometheus=prometheus,
        idle_ok=idle_ok(labels=table.labels),
    )
