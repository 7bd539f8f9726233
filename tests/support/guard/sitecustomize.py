"""Refuses every address but loopback. It is on PYTHONPATH, so it holds in the daemons that tests start."""

import ipaddress
import socket
import sys


class BeyondLoopback(BaseException):
    """Not an Exception, so that no handler in the code under test can hide it."""


def check(host):
    if host in (None, "localhost", b"localhost"):
        return
    try:
        if ipaddress.ip_address(host.decode() if isinstance(host, bytes) else host).is_loopback:
            return
    except ValueError:
        pass
    raise BeyondLoopback(f"tests may not reach {host!r}")


def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind") and isinstance(arguments[1], tuple):
        check(arguments[1][0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        # With AI_NUMERICHOST it only parses. The event leaves the flags out, but its caller has them.
        numeric = (
            event == "socket.getaddrinfo" and sys._getframe(1).f_locals.get("flags") == socket.AI_NUMERICHOST
        )
        check(None if numeric else arguments[0])


sys.addaudithook(audit)
