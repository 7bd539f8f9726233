"""What the rigs of real servers share."""

import os
import shutil
import socket

import pytest

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def unavailable(reason):
    """Skips, or fails where every server must be there."""
    (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)(reason)


def program(name, install):
    return shutil.which(name, path=PATH) or unavailable(f"{name} is missing. Install it with: {install}")


def free_ports(number):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(number)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def listening(host, port):
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
