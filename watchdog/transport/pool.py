"""Keeps the shells on each endpoint open, with one request in flight on each."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import anyio

from watchdog.model import Endpoint, SshOptions
from watchdog.text import span
from watchdog.transport import commands, openssh
from watchdog.transport.backoff import Backoff
from watchdog.transport.host_keys import Pins
from watchdog.transport.local import Local
from watchdog.transport.openssh import OpenSsh
from watchdog.transport.shell import NoAnswer, Reply, Shell, ShellEnded, ShellError, Verb
from watchdog.transport.ssh import Connections
from watchdog.transport.stream import Sink, Stream, pour

# A 16-GPU host answers in under 10 kB.
PROBE_LIMIT = 1024 * 1024


@dataclass
class _Slot:
    """One kept-open shell, with its lock and its back-off."""

    backoff: Backoff
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    shell: Shell | None = None

    def close(self) -> None:
        if self.shell:
            self.shell.close()
        self.shell = None


class Pool:
    """The open connections and shells, through which all requests to endpoints go.

    Each verb has a shell of its own, so a log on a dead file server cannot hold up a GPU reading.
    """

    def __init__(self, pins: Pins, first_wait: float) -> None:
        self.pins = pins
        self._first_wait = first_wait
        self._local = Local()
        self._system = OpenSsh()
        self._ssh = Connections(pins, first_wait, self._system)
        self._slots: dict[tuple[Endpoint, Verb, int], _Slot] = {}
        self._held_until: dict[Endpoint, float] = {}

    async def ask(
        self,
        endpoint: Endpoint,
        verb: Verb,
        arguments: Sequence[str],
        *,
        timeout: float | None = None,
        limit: int = PROBE_LIMIT,
        shell: int = 0,
        sink: Sink | None = None,
    ) -> Reply:
        """Sends a request to remote.sh and returns its reply. Different `shell` numbers run side by side."""
        timeout = timeout or endpoint.ssh.timeout
        slot = self._slots.get((endpoint, verb, shell))
        if slot is None:
            slot = self._slots[endpoint, verb, shell] = _Slot(Backoff(self._first_wait))
        async with slot.lock:
            slot.backoff.check()
            try:
                if slot.shell:
                    try:
                        return await slot.shell.ask(verb, arguments, timeout, limit, sink)
                    except ShellEnded:
                        slot.close()  # It may have ended at any time since it was last used.
                slot.shell = await self._start(endpoint)
                reply = await slot.shell.ask(verb, arguments, timeout, limit, sink)
            except ShellError as error:
                slot.close()
                slot.backoff.failed(error)
                raise
            slot.backoff.succeeded()
            return reply

    async def list_without_shell(
        self, endpoint: Endpoint, what: commands.SlurmQuery, users: Sequence[str], separator: str, sink: Sink
    ) -> int | None:
        stream = await self._open(endpoint, commands.slurm(what, users, separator))
        try:
            with anyio.move_on_after(endpoint.ssh.timeout):
                return await pour(stream, sink)
            raise NoAnswer(f"no answer within {span(endpoint.ssh.timeout)}")
        finally:
            stream.close()

    def disconnect(self, endpoint: Endpoint) -> None:
        for key, slot in self._slots.items():
            if key[0] == endpoint:
                slot.close()
        self._ssh.disconnect(endpoint)

    def reset_backoff(self, first_wait: float) -> None:
        """Resets every back-off, because a reloaded config may have fixed the failures."""
        self._first_wait = first_wait
        for slot in self._slots.values():
            slot.backoff = Backoff(first_wait)
        self._ssh.reset_backoff(first_wait)

    async def why_no_ssh(self) -> str | None:
        """Returns why the system's ssh cannot be asked to read the ssh config, if it cannot."""
        return await self._ssh.reader.why_no_ssh(SshOptions())

    def is_connected(self, endpoint: Endpoint) -> bool:
        return self._ssh.is_connected(endpoint)

    def hold(self, endpoints: Collection[Endpoint], seconds: float) -> None:
        """Spares these from `close_unused` until it first names them, but for this long at most."""
        self._held_until |= dict.fromkeys(endpoints, anyio.current_time() + seconds)

    def close_unused(self, endpoints: Collection[Endpoint]) -> None:
        """Closes the shells and connections that none of these endpoints needs, unless they are in use or held."""
        now = anyio.current_time()
        self._held_until = {
            each: until for each, until in self._held_until.items() if until > now and each not in endpoints
        }
        in_use = {key[0] for key, slot in self._slots.items() if slot.lock.locked()}
        self._keep({*endpoints, *in_use, *self._held_until})

    def close(self) -> None:
        self._keep(())

    def _keep(self, endpoints: Collection[Endpoint]) -> None:
        for key in [key for key in self._slots if key[0] not in endpoints]:
            self._slots.pop(key).close()
        self._ssh.keep(endpoints)

    async def _open(self, endpoint: Endpoint, argv: Sequence[str]) -> Stream:
        if endpoint.host is None:
            return await self._local.open(endpoint, argv)
        return await (self._system if openssh.applies(endpoint) else self._ssh).open(endpoint, argv)

    async def _start(self, endpoint: Endpoint) -> Shell:
        shell = Shell(await self._open(endpoint, ["sh"]))
        try:
            await shell.start(endpoint.ssh.timeout)
        except BaseException:
            shell.close()
            raise
        return shell
