"""A running program's input and output, wherever it runs, and the ways that reaching it can fail."""

from typing import Protocol

from watchdog.errors import WatchdogError

CHUNK = 64 * 1024


class Unreachable(WatchdogError):
    """No connection could be made."""

    def __init__(self, message: str, *, refused: bool = False, gateway: str | None = None) -> None:
        super().__init__(message)
        self.refused = refused
        """The server turned our credentials down."""
        self.gateway = gateway
        """The login node or bastion that failed, when it is not the endpoint itself."""


class Channel(Protocol):
    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """The next bytes of standard output and error; none once it has ended."""

    async def status(self) -> int | None:
        """The exit status, after the output has ended."""

    def close(self) -> None: ...
