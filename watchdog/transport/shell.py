"""The client side of remote.sh: requests and framed replies over one kept-open `sh`."""

import asyncio
import functools
import itertools
import math
import re
import secrets
from collections.abc import Sequence
from importlib import resources
from typing import Literal

import anyio

from watchdog.errors import WatchdogError
from watchdog.text import clean, span
from watchdog.transport.stream import Sink, Stream

Verb = Literal["gpus", "phases", "slurm", "step", "condor"]
Reply = dict[str, str]
"""The text of each section, by name."""

_READY = b"\ngpu-watchdog ready 1\n"
# Login banners run to a few kB.
_LONGEST_BANNER = 1024 * 1024
_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff]")


class ShellError(WatchdogError):
    """A shell failed, and cannot be used again."""


class ShellEnded(ShellError):
    """A shell exited, or its connection closed."""


class NoShell(ShellError):
    """The login succeeded but would not run `sh`, as on accounts that allow only a few commands."""


class NoAnswer(WatchdogError):
    """A request timed out. Its shell is kept, so that more requests cannot pile up on the host."""


@functools.cache
def script() -> str:
    return resources.files(__package__).joinpath("remote.sh").read_text()


def can_send(argument: str) -> bool:
    """Says whether an argument is free of control characters, which would break a request's framing."""
    return not _CONTROL.search(argument)


class Shell:
    """A running `sh` that has loaded remote.sh, and answers one request at a time."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._buffer = bytearray()
        self._awaited: bytes | None = None
        self._diverted: str | None = None
        """The tag of the latest request, if its output goes to a sink."""
        # Text from the host, such as a process's name, cannot guess a tag and so cannot pass for a section.
        secret = secrets.token_hex(8)
        self._tags = (f"{secret}{number}" for number in itertools.count())

    async def start(self, timeout: float) -> None:
        await self._stream.send(script().encode())
        with anyio.move_on_after(timeout):
            try:
                await self._read_until(_READY, _LONGEST_BANNER)
            except ShellEnded:
                raise NoShell(f"the login gave no shell{self._last_line()}") from None
            return
        raise ShellError(f"the login gave no shell within {span(timeout)}{self._last_line()}")

    async def ask(
        self, verb: Verb, arguments: Sequence[str], timeout: float, limit: int, sink: Sink | None = None
    ) -> Reply:
        """A `sink` gets the section `out`, which then is empty in the reply and does not count against `limit`."""
        if not can_send("".join(arguments)):
            raise WatchdogError("a name or path with a control character cannot be sent to a host.")
        tag = next(self._tags)
        request = "\t:".join((f"gpu-watchdog\t{tag}\t{verb}\t{math.ceil(timeout)}", *arguments))
        try:
            async with asyncio.timeout(timeout):
                if self._awaited:
                    await self._read_until(self._awaited, limit, lambda _: None)
                self._awaited, self._diverted = f"\n{tag} end\n".encode(), tag if sink else None
                await self._stream.send(f"{request}\n".encode())
                text = (await self._read_until(self._awaited, limit, sink)).decode(errors="replace")
        except TimeoutError:
            raise NoAnswer(f"no answer within {span(timeout)}") from None
        self._awaited = None
        sections = (part.partition("\n") for part in text.split(f"\n{tag} ")[1:])
        return {name: body for name, _, body in sections}

    def close(self) -> None:
        self._stream.close()

    async def _read_until(self, marker: bytes, limit: int, sink: Sink | None = None) -> bytes:
        searched = 0
        while (position := self._buffer.find(marker, searched)) < 0:
            if len(self._buffer) > limit:
                raise ShellError(f"it printed more than {limit // 1024:,} kB, far more than is ever needed.")
            searched = max(0, len(self._buffer) - len(marker))
            chunk = await self._stream.receive()
            if not chunk:
                # Once a sink has had part of a reply, the request must not be made again.
                error = ShellError if self._diverted and self._output_start() else ShellEnded
                raise error(f"the shell ended{self._last_line()}")
            self._buffer += chunk
            if self._diverted and sink:
                self._divert(sink)
                searched = 0
        found = bytes(self._buffer[:position])
        del self._buffer[: position + len(marker)]
        return found

    def _output_start(self) -> int | None:
        heading = f"\n{self._diverted} out\n".encode()
        return position + len(heading) if (position := self._buffer.find(heading)) >= 0 else None

    def _divert(self, sink: Sink) -> None:
        """Moves what has come of the section `out` from the buffer to a sink."""
        if start := self._output_start():
            following = f"\n{self._diverted} ".encode()
            if (end := self._buffer.find(following, start)) < 0:
                end = max(start, len(self._buffer) - len(following))
            try:
                sink(bytes(self._buffer[start:end]))
            except WatchdogError as error:
                raise ShellError(str(error)) from None
            del self._buffer[start:end]

    def _last_line(self) -> str:
        # Halfway through a reply, the buffer holds data and no explanation.
        lines = [] if self._awaited else self._buffer[-2000:].decode(errors="replace").strip().splitlines()
        return f": {clean(lines[-1])}" if lines else "."
