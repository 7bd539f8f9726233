"""The demo's SSH servers, which here count their logins and can be unplugged."""

from dataclasses import dataclass, field

import asyncssh

from tests.support.standins.machine import Machine
from watchdog.demo import ssh


@dataclass
class Server(ssh.Server):
    """An SSH server that counts its logins and sessions."""

    logins: int = 0
    sessions: int = 0
    environment: dict[str, str] = field(default_factory=dict)
    """Variables that its sessions get, beside the machine's own."""

    @property
    def public_key(self):
        return self.host_key.export_public_key().decode().strip()

    async def run_session(self, session):
        self.sessions += 1
        await ssh.run_shell(session, self.machine.folder, self.machine.environment | self.environment)


class _LoginCounter(ssh.ConnectionHandler):
    def auth_completed(self):
        self._server.logins += 1


class Network(ssh.Network):
    """Simulated machines whose SSH servers can be stopped, and started again with another host key."""

    handler = _LoginCounter
    machine_class = Machine
    server_class = Server

    def unplug(self, alias):
        self._stop(self.servers[alias])

    def plug_in(self, alias, *, new_key=False):
        """Starts a machine's server, on the port that it had before."""
        if new_key:
            self.servers[alias].host_key = asyncssh.generate_private_key("ssh-ed25519")
        self._start(self.servers[alias])
