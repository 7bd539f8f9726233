"""Finds the lines of a known_hosts file that are about one name, by OpenSSH's rules.

asyncssh's reader has other rules: it takes a name with a slash for a network, and an empty name for every host.
"""

import base64
import contextlib
import hmac
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from asyncssh.pattern import WildcardPatternList

_HASHED = "|1|"


class Line(NamedTuple):
    """What one line says of the hosts that it names."""

    marker: str
    """Such as `@revoked`, or empty."""
    algorithm: str
    data: bytes


class KnownHostsFile:
    """The content of one file. As in ssh, a line that cannot be read is passed over."""

    def __init__(self, content: bytes) -> None:
        self._by_name: dict[str, list[Line]] = defaultdict(list)
        self._by_test: list[tuple[Callable[[str], bool], Line]] = []
        for text in content.split(b"\n"):
            words = [word.decode(errors="replace") for word in text.split()]
            with contextlib.suppress(ValueError, IndexError):
                marker = words.pop(0) if words[0].startswith("@") else ""
                if not words[0].startswith("#"):
                    self._add(words[0], Line(marker, words[1], base64.b64decode(words[2])))

    def lines_for(self, name: str) -> list[Line]:
        """`name` is in lower case, and has the form `[host]:port` for a port other than 22."""
        return [*self._by_name.get(name, ()), *(line for fits, line in self._by_test if fits(name))]

    def _add(self, names: str, line: Line) -> None:
        if names.startswith(_HASHED):
            salt, digest = map(base64.b64decode, names.removeprefix(_HASHED).split("|"))
            self._by_test.append((lambda name: hmac.digest(salt, name.encode(), "sha1") == digest, line))
        elif set(names) & set("*?!"):
            self._by_test.append((WildcardPatternList(names.lower()).matches, line))
        else:
            for name in names.lower().split(","):
                self._by_name[name].append(line)
