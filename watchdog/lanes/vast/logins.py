"""Finds the way in to each instance: its own port, else Vast.ai's proxy."""

from collections.abc import Iterable
from dataclasses import replace

from watchdog.errors import WatchdogError
from watchdog.lanes.vast.api import Instance
from watchdog.model import Endpoint, SshOptions
from watchdog.transport.login_checks import LoginChecks
from watchdog.transport.pool import Pool
from watchdog.transport.ssh_login import NoRoute


class Logins:
    """Tries the logins, so that the lane knows which instances need Vast.ai's own figure."""

    def __init__(self, ssh: SshOptions, pool: Pool, first_wait: float) -> None:
        self._ssh = ssh
        self._first = LoginChecks(pool, first_wait)
        self._backup = LoginChecks(pool, first_wait)

    async def check(self, instances: Iterable[Instance]) -> None:
        ways = list(filter(None, map(self._endpoints, instances)))
        await self._first.check(each[0] for each in ways)
        await self._backup.check(each[1] for each in ways if self._needs_backup(each))

    def result(self, instance: Instance) -> tuple[Endpoint | None, WatchdogError | None]:
        """Returns an instance's endpoint if it has one, and why the login there failed if it did."""
        if not (ways := self._endpoints(instance)):
            return None, None
        if self._needs_backup(ways):
            error = self._backup.error(ways[1])
            if not isinstance(error, NoRoute):
                return ways[1], error
        return ways[0], self._first.error(ways[0])

    def _needs_backup(self, ways: list[Endpoint]) -> bool:
        # Both lead to one sshd, so what that has refused is not asked twice.
        return len(ways) > 1 and isinstance(self._first.error(ways[0]), NoRoute)

    def _endpoints(self, instance: Instance) -> list[Endpoint]:
        targets = []
        if instance.public_ipaddr and instance.ports and instance.ports.ssh:
            targets.append((instance.public_ipaddr, instance.ports.ssh[0].port))
        # In entrypoint mode, nothing in the container connects to the proxy.
        if instance.ssh_host and instance.ssh_port and instance.image_runtype != "args":
            # This follows Vast.ai's own client. Other ports nearby belong to strangers, and are never tried.
            targets.append((instance.ssh_host, instance.ssh_port + ("jupyter" in instance.image_runtype)))
        return [
            Endpoint(instance.title, host, replace(self._ssh, port=port), identity=instance.run)
            for host, port in targets
        ]
