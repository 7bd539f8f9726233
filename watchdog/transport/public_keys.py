"""The public half of our SSH key, to look for in a provider's list of accepted keys."""

import contextlib

import anyio
import asyncssh


async def public_half(key_file: str) -> str | None:
    """Returns the base64 word of a key's public half, or `None` if neither its file nor the `.pub` shows it."""
    for file in (key_file, f"{key_file}.pub"):
        with contextlib.suppress(OSError, ValueError):
            key = await anyio.to_thread.run_sync(asyncssh.read_public_key, file, abandon_on_cancel=True)
            return key.export_public_key().decode().split()[1]
    return None
