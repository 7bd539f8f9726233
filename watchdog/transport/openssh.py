"""Rides a ControlMaster connection that a person has opened, on sites that ask for a second factor.

It never logs in by itself. When the socket is gone, ssh would quietly make a new connection, which could
ring someone's phone; `ProxyCommand=false` makes that fail before it leaves this host.
"""

import shlex
from collections.abc import Sequence

import anyio

from watchdog.model import Barrier, Endpoint
from watchdog.text import span
from watchdog.transport.local import LocalStream, run, spawn
from watchdog.transport.ssh_files import time_limit
from watchdog.transport.stream import Unreachable

# All the nodes behind a login node connect at about the same time, and one check serves them.
_CHECK_LASTS = 1.0
_OPTIONS = (
    "BatchMode=yes",
    "ControlMaster=no",
    "ProxyCommand=false",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RequestTTY=no",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "LogLevel=ERROR",
)


def applies(endpoint: Endpoint) -> bool:
    """Says whether the system's ssh reaches this endpoint. Hops after the first use the built-in client."""
    ssh = endpoint.ssh
    return ssh.client == "openssh" and not (endpoint.via or ssh.jump or endpoint.identity)


class OpenSsh:
    """Runs programs through the system's ssh, over a ControlMaster connection that is already open."""

    def __init__(self) -> None:
        self._checked: dict[Endpoint, tuple[float, list[str] | Unreachable]] = {}
        self._locks: dict[Endpoint, anyio.Lock] = {}

    async def open(self, endpoint: Endpoint, argv: Sequence[str]) -> LocalStream:
        ssh = await self._master(endpoint)
        return await spawn([*ssh, "-oClearAllForwardings=yes", "--", str(endpoint.host), shlex.join(argv)])

    async def forwarder(self, endpoint: Endpoint, host: str, port: int) -> list[str]:
        """Returns a command whose input and output are a TCP connection from the endpoint to another host."""
        return [*await self._master(endpoint), "-W", f"[{host}]:{port}", "--", str(endpoint.host)]

    async def _master(self, endpoint: Endpoint) -> list[str]:
        async with self._locks.setdefault(endpoint, anyio.Lock()):
            until, result = self._checked.get(endpoint, (0.0, []))
            if anyio.current_time() >= until:
                try:
                    result = await _check(endpoint)
                except Unreachable as error:
                    result = error
                self._checked[endpoint] = anyio.current_time() + _CHECK_LASTS, result
        if isinstance(result, Unreachable):
            raise result.with_traceback(None)
        return result


async def _check(endpoint: Endpoint) -> list[str]:
    options, host = endpoint.ssh, str(endpoint.host)
    given = (("-F", options.config_file), ("-l", options.user), ("-p", options.port))
    ssh = ["ssh", *(word for flag, value in given if value for word in (flag, str(value)))]
    seconds, barrier = time_limit(options), Barrier("gateway", endpoint.name)
    cannot_use = f'client = "openssh" cannot use the ssh config for {host}'
    try:
        # The socket's name can depend on options that are overridden below, so it is worked out without them.
        done = await run([*ssh, "-G", "-T", "--", host], seconds)
    except TimeoutError:
        raise Unreachable(
            f"{cannot_use}: it could not be read within {span(seconds)}. Check its file system, "
            "and its Match exec commands.",
            barrier,
        ) from None
    if done.status:
        raise Unreachable(f"{cannot_use}: {done.complaint}.", barrier)
    path = next((line[12:] for line in done.output.splitlines() if line.startswith("controlpath ")), None)
    if not path:
        raise Unreachable(
            f"{cannot_use}: it has no ControlPath. It needs the lines "
            "`ControlPath ~/.ssh/cm-%C` and `ControlPersist yes`.",
            barrier,
        )
    riding = [*ssh, "-S", path, *(f"-o{option}" for option in _OPTIONS)]
    try:
        done = await run([*riding, "-O", "check", "--", host], seconds)
        if done.status == 0:
            return riding
        said = done.complaint
    except TimeoutError:
        said = "no answer"
    reopen = shlex.join([*ssh, "-MNf", host])
    if "No such file" in said:
        raise Unreachable(
            f"the SSH session to {host} has expired. Reopen it with: {reopen}",
            Barrier("expired", endpoint.name),
        )
    raise Unreachable(
        f"the SSH session to {host} has died ({said}). Remove that socket, and reopen it with: {reopen}",
        barrier,
    )
