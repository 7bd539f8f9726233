"""The public half of our SSH key, to look for in a provider's list of accepted keys."""

import contextlib
from pathlib import Path

import asyncssh

from watchdog.model import SshOptions
from watchdog.transport import ssh_files
from watchdog.transport.stream import Unreachable


async def public_half(key_file: str, ssh: SshOptions) -> str | None:
    """Returns the base64 word of a key's public half, or `None` if neither its file nor the `.pub` shows it."""
    for file in (key_file, f"{key_file}.pub"):
        with contextlib.suppress(Unreachable, ValueError):
            if key := await ssh_files.read(Path(file), asyncssh.import_public_key, ssh):
                return key.export_public_key().decode().split()[1]
    return None
