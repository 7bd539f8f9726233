"""Keeps the shells on each endpoint open, with one request in flight on each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import anyio

from watchdog.model import Endpoint
from watchdog.transport.backoff import Backoff
from watchdog.transport.channel import Channel
from watchdog.transport.host_keys import Pins
from watchdog.transport.local import Local
from watchdog.transport.shell import Reply, Shell, ShellEnded, ShellError, Verb
from watchdog.transport.ssh import Connections

# A 16-GPU host answers in under 10 kB.
PROBE_LIMIT = 1024 * 1024


@dataclass
class _Slot:
    backoff: Backoff
    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    shell: Shell | None = None

    def close(self) -> None:
        if self.shell:
            self.shell.close()
        self.shell = None


class Pool:
    """Each verb has a shell of its own, so a log on a dead file server cannot hold up a GPU reading."""

    def __init__(self, pins: Pins, first_wait: float) -> None:
        self._first_wait = first_wait
        self._local = Local()
        self._ssh = Connections(pins, first_wait)
        self._slots: dict[tuple[Endpoint, Verb], _Slot] = {}

    async def ask(
        self,
        endpoint: Endpoint,
        verb: Verb,
        arguments: Sequence[str],
        *,
        timeout: float | None = None,
        limit: int = PROBE_LIMIT,
    ) -> Reply:
        timeout = timeout or endpoint.ssh.timeout
        slot = self._slots.get((endpoint, verb))
        if slot is None:
            slot = self._slots[endpoint, verb] = _Slot(Backoff(self._first_wait))
        async with slot.lock:
            slot.backoff.check()
            try:
                if slot.shell:
                    try:
                        return await slot.shell.ask(verb, arguments, timeout, limit)
                    except ShellEnded:
                        slot.close()  # It may have ended at any time since it was last used.
                slot.shell = await self._start(endpoint)
                reply = await slot.shell.ask(verb, arguments, timeout, limit)
            except ShellError as error:
                slot.close()
                slot.backoff.failed(error)
                raise
            slot.backoff.succeeded()
            return reply

    def try_afresh(self, first_wait: float) -> None:
        """Forgets every failure: a person has changed the config, perhaps to mend them."""
        self._first_wait = first_wait
        for slot in self._slots.values():
            slot.backoff = Backoff(first_wait)
        self._ssh.try_afresh(first_wait)

    def is_connected(self, endpoint: Endpoint) -> bool:
        return self._ssh.is_connected(endpoint)

    def keep(self, endpoints: Collection[Endpoint]) -> None:
        """Closes whatever leads to none of these. What is in use now is left for the next time."""
        in_use = {endpoint for (endpoint, _), slot in self._slots.items() if slot.lock.locked()}
        self._keep({*endpoints, *in_use})

    def close(self) -> None:
        self._keep(())

    def _keep(self, endpoints: Collection[Endpoint]) -> None:
        for key in [key for key in self._slots if key[0] not in endpoints]:
            self._slots.pop(key).close()
        self._ssh.keep(endpoints)

    async def _open(self, endpoint: Endpoint, argv: Sequence[str]) -> Channel:
        return await (self._local if endpoint.host is None else self._ssh).open(endpoint, argv)

    async def _start(self, endpoint: Endpoint) -> Shell:
        shell = Shell(await self._open(endpoint, ["sh"]))
        try:
            await shell.start(endpoint.ssh.timeout)
        except BaseException:
            shell.close()
            raise
        return shell
