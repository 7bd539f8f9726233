"""A running program's input and output, wherever it runs, and the ways that reaching it can fail."""

from collections.abc import Callable
from typing import Protocol

from watchdog.errors import WatchdogError
from watchdog.model import Barrier

CHUNK = 64 * 1024
Sink = Callable[[bytes], None]
"""Takes output as it arrives, so that it need not be kept. It raises a `WatchdogError` to refuse the rest."""


class Unreachable(WatchdogError):
    """No connection could be made to an endpoint."""

    def __init__(self, message: str, barrier: Barrier | None = None, *, refused: bool = False) -> None:
        super().__init__(message)
        self.barrier = barrier
        """Set when the same cause hides other machines too."""
        self.refused = refused
        """The server turned our credentials down."""


class Stream(Protocol):
    """The input and output of a running program, on this host or another."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Returns the next bytes of standard output and error, or no bytes once the program has ended."""

    async def status(self) -> int | None:
        """Returns the exit status. Call it after the output has ended."""

    def close(self) -> None: ...


async def pour(stream: Stream, sink: Sink) -> int | None:
    """Hands all that a program prints to a sink, and returns its exit status."""
    while chunk := await stream.receive():
        sink(chunk)
    return await stream.status()


async def read_all(stream: Stream, limit: int) -> tuple[int | None, str]:
    """Reads a program to its end, and returns its exit status and all that it printed."""
    output = bytearray()

    def keep(chunk: bytes) -> None:
        output.extend(chunk)
        if len(output) > limit:
            raise WatchdogError(
                f"a command printed more than {limit // 1024:,} kB, far more than is ever needed."
            )

    return await pour(stream, keep), output.decode(errors="replace")
