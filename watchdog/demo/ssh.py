"""Real SSH servers on loopback, one for each simulated machine. They run a real `sh`."""

import asyncio
import contextlib
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import asyncssh
from anyio.from_thread import start_blocking_portal

from watchdog.demo.machine import Machine, write_whole


@dataclass
class Server:
    machine: Machine
    host_key: asyncssh.SSHKey
    port: int = 0
    logins: int = 0
    sessions: int = 0
    environment: dict[str, str] = field(default_factory=dict)
    connections: list[asyncssh.SSHServerConnection] = field(default_factory=list)
    listener: Any = None

    @property
    def public_key(self) -> str:
        return self.host_key.export_public_key().decode().strip()


class _Policy(asyncssh.SSHServer):
    def __init__(self, network: "Network", server: Server) -> None:
        self._network, self._server = network, server

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self._server.connections.append(conn)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.remove(self._connection)

    def auth_completed(self) -> None:
        self._server.logins += 1

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> bool:
        ports = {server.port for server in self._network.servers.values()}
        return dest_host == "127.0.0.1" and dest_port in ports


class Network:
    """Each machine has an alias in `config_file`, so that only 127.0.0.1 is needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.key_file = folder / "id_ed25519"
        self.config_file = folder / "ssh_config"
        self.servers: dict[str, Server] = {}
        key = asyncssh.generate_private_key("ssh-ed25519")
        write_whole(self.key_file, key.export_private_key().decode(), mode=0o600)
        self._authorized = asyncssh.import_authorized_keys(key.export_public_key().decode())
        self._stack = contextlib.ExitStack()
        self._write_config()

    def __enter__(self) -> Self:
        self._portal = self._stack.enter_context(start_blocking_portal())
        return self

    def __exit__(self, *_: object) -> None:
        for alias in self.servers:
            self.unplug(alias)
        self._stack.close()

    def add(self, alias: str, *utilisation: float, model: str = "NVIDIA H100 80GB HBM3") -> Server:
        machine = Machine(self.folder / alias, *utilisation, model=model)
        self.servers[alias] = Server(machine, asyncssh.generate_private_key("ssh-ed25519"))
        self.plug_in(alias)
        return self.servers[alias]

    def plug_in(self, alias: str, *, new_key: bool = False) -> None:
        """Starts a machine's server, on the port that it had before."""
        if new_key:
            self.servers[alias].host_key = asyncssh.generate_private_key("ssh-ed25519")
        self._portal.call(self._listen, self.servers[alias])
        self._write_config()

    def unplug(self, alias: str) -> None:
        self._portal.call(_close, self.servers[alias])

    def _write_config(self) -> None:
        hosts = "".join(f"Host {alias}\n  Port {server.port}\n" for alias, server in self.servers.items())
        rest = f'Host *\n  HostName 127.0.0.1\n  IdentityFile "{self.key_file}"\n  IdentitiesOnly yes\n'
        write_whole(self.config_file, f"{hosts}{rest}  UserKnownHostsFile /dev/null\n")

    async def _listen(self, server: Server) -> None:
        server.listener = await asyncssh.listen(
            "127.0.0.1",
            server.port,
            server_factory=lambda: _Policy(self, server),
            server_host_keys=[server.host_key],
            authorized_client_keys=self._authorized,
            process_factory=lambda session: _run(server, session),
            encoding=None,
            allow_pty=False,
            gss_host=None,  # The default would look up this host's name.
        )
        server.port = server.listener.get_port()


async def _close(server: Server) -> None:
    server.listener.close()
    for connection in list(server.connections):
        connection.abort()
        await connection.wait_closed()
    await asyncio.sleep(0.02)  # The sessions' programs are ended meanwhile.


async def _run(server: Server, session: asyncssh.SSHServerProcess[bytes]) -> None:
    server.sessions += 1
    process = await asyncio.create_subprocess_shell(
        session.command or "sh",
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        cwd=server.machine.folder,
        env=server.machine.environment | server.environment,
        start_new_session=True,
    )

    async def feed() -> None:
        assert process.stdin
        with contextlib.suppress(OSError, asyncssh.Error):
            while data := await session.stdin.read(65536):
                process.stdin.write(data)
        process.stdin.close()
        await session.wait_closed()
        with contextlib.suppress(ProcessLookupError):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)

    feeding = asyncio.create_task(feed())
    assert process.stdout
    while data := await process.stdout.read(65536):
        with contextlib.suppress(OSError, asyncssh.Error):
            session.stdout.write(data)
            await session.stdout.drain()
    session.exit(await process.wait() & 0xFF)
    await feeding
