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
    """The SSH server of one simulated machine."""

    machine: Machine
    host_key: asyncssh.SSHKey
    port: int = 0
    connections: list[asyncssh.SSHServerConnection] = field(default_factory=list)
    listener: Any = None

    async def run_session(self, session: asyncssh.SSHServerProcess[bytes]) -> None:
        await run_shell(session, self.machine.folder, self.machine.environment)


class ConnectionHandler(asyncssh.SSHServer):
    """Tracks one client's connection, and forwards it only to other simulated machines."""

    def __init__(self, network: "Network", server: Server) -> None:
        self._network, self._server = network, server

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self._server.connections.append(conn)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.remove(self._connection)

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> bool:
        ports = {server.port for server in self._network.servers.values()}
        return dest_host == "127.0.0.1" and dest_port in ports


class Network:
    """Simulated machines and their SSH servers. Each has an alias in `config_file` for a port of 127.0.0.1."""

    handler = ConnectionHandler
    machine_class = Machine
    server_class = Server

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
        for server in self.servers.values():
            self._stop(server)
        self._stack.close()

    def add(self, alias: str, *utilisation: float, model: str = "NVIDIA H100 80GB HBM3") -> Server:
        machine = self.machine_class(self.folder / alias, *utilisation, model=model)
        self.servers[alias] = self.server_class(machine, asyncssh.generate_private_key("ssh-ed25519"))
        self._start(self.servers[alias])
        return self.servers[alias]

    def _start(self, server: Server) -> None:
        self._portal.call(self._listen, server)
        self._write_config()

    def _stop(self, server: Server) -> None:
        self._portal.call(_close, server)

    def _write_config(self) -> None:
        hosts = "".join(f"Host {alias}\n  Port {server.port}\n" for alias, server in self.servers.items())
        rest = f'Host *\n  HostName 127.0.0.1\n  IdentityFile "{self.key_file}"\n  IdentitiesOnly yes\n'
        write_whole(self.config_file, f"{hosts}{rest}  UserKnownHostsFile /dev/null\n")

    async def _listen(self, server: Server) -> None:
        server.listener = await asyncssh.listen(
            "127.0.0.1",
            server.port,
            server_factory=lambda: self.handler(self, server),
            server_host_keys=[server.host_key],
            authorized_client_keys=self._authorized,
            process_factory=server.run_session,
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


async def run_shell(
    session: asyncssh.SSHServerProcess[bytes], home: Path, environment: dict[str, str]
) -> None:
    """Runs an SSH session's command in a real shell, and kills it if the session ends first."""
    process = await asyncio.create_subprocess_shell(
        session.command or "sh",
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        cwd=home,
        env=environment,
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
