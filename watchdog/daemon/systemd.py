"""Tells systemd how the daemon is doing. Anywhere else this does nothing."""

import contextlib
import os
import socket


def notify(*states: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.setblocking(False)
            connection.sendto(
                "\n".join(states).encode(), "\0" + address[1:] if address[0] == "@" else address
            )


def watchdog_seconds() -> float | None:
    """The unit's WatchdogSec."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 if microseconds.isdecimal() and int(microseconds) else None
