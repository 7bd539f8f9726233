"""Reads the files that an SSH login needs. They are often in a home folder on NFS, so each read has a time limit."""

import errno
import os
import stat
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from watchdog import blocking
from watchdog.model import SshOptions
from watchdog.text import span
from watchdog.transport.stream import Unreachable

T = TypeVar("T")

# An automounter needs a few seconds. A file or a local program that takes longer than this is stuck.
_SECONDS = 10
# A known_hosts of a hundred thousand RSA keys is smaller.
LARGEST = 64 * 1024 * 1024
# A fleet can have a key or a known_hosts for each machine, and machines come and go.
_CACHED_FILES = 256
# ssh goes on without such a file. Any other error may hide a line that matters.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.EPERM, errno.ENAMETOOLONG)

_parsed: dict[Hashable, Any] = {}


def time_limit(ssh: SshOptions) -> float:
    """Returns how long a file or a program on the control host may take."""
    return min(_SECONDS, ssh.timeout)


async def exists(file: Path, ssh: SshOptions) -> bool:
    return await _ask(file, ("stat", file), file.stat, ssh) is not None


async def read(file: Path, parse: Callable[[bytes], T], ssh: SshOptions) -> T | None:
    """Returns a file's parsed content, or `None` if it is missing or not ours to read."""
    status = await _ask(file, ("stat", file), file.stat, ssh)
    if status is None:
        return None
    version = (file, parse, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    if version in _parsed:
        cached: T = _parsed[version]
        return cached
    content = await _ask(file, version, lambda: parse(_content(file)), ssh)
    if content is not None and stat.S_ISREG(status.st_mode):
        _parsed[version] = content
        if len(_parsed) > _CACHED_FILES:
            del _parsed[next(iter(_parsed))]
    return content


def in_home(path: str | Path) -> Path:
    """Expands a leading `~`, from $HOME."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (it never raises)


def _content(file: Path) -> bytes:
    with file.open("rb") as stream:
        if len(content := stream.read(LARGEST + 1)) > LARGEST:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        return content


async def _ask(file: Path, key: Hashable, work: Callable[[], T], ssh: SshOptions) -> T | None:
    try:
        return await blocking.call(key, work, time_limit(ssh))
    except TimeoutError:
        raise Unreachable(
            f"{file} on the control host could not be read within {span(time_limit(ssh))}. "
            "Check the file system that it is on, such as an NFS mount."
        ) from None
    except OSError as error:
        if error.errno in _ABSENT:
            return None
        raise Unreachable(f"{file} on the control host cannot be read ({error.strerror}).") from None
