"""Reads the JSON of `condor_status` and `condor_q`."""

import contextlib
import json
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

from watchdog.errors import WatchdogError
from watchdog.text import clean

_ARRAY = re.compile(r"^\[", re.MULTILINE)
_OBJECT = re.compile(r"^[\[, ]*(?=\{)", re.MULTILINE)


class Ad:
    """An HTCondor ClassAd: the attributes of a slot or a job.

    Names ignore case. A value that is undefined, unevaluated or of another type is absent.
    """

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._attributes = {sys.intern(name.lower()): value for name, value in attributes.items()}

    def text(self, name: str) -> str:
        value = self._attributes.get(name.lower())
        return clean(value, 4000) if isinstance(value, str) and not value.startswith("/Expr(") else ""

    def number(self, name: str) -> int | None:
        value = self._attributes.get(name.lower())
        return (
            int(value)
            if isinstance(value, int | float) and abs(value) < 1e15 and math.isfinite(value)
            else None
        )

    def devices(self, name: str) -> tuple[str, ...]:
        return tuple(re.findall(r"[^,\s]+", self.text(name)))


_DECODER = json.JSONDecoder(strict=False, object_hook=Ad)


def parse(text: str) -> list[Ad]:
    """Returns the ads in a command's output. An empty queue prints nothing; old releases, an array per schedd."""
    ads, position = [], 0
    while start := _ARRAY.search(text, position):
        try:
            rows, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            raise WatchdogError("HTCondor's listing was cut short, or is not JSON.") from None
        ads += [row for row in rows if isinstance(row, Ad)]
    if not position and text.strip() not in ("", "All queues are empty"):
        raise WatchdogError(f'HTCondor said "{text.strip()[:200]}" in place of a listing.')
    return ads


def checked(program: str, text: str, status: str) -> list[Ad]:
    """Returns the ads of a command that succeeded, and raises for one that did not."""
    if status == "127":
        raise WatchdogError(f"{program} was not found. Set login to a host that has HTCondor's commands.")
    if status == "137":
        raise WatchdogError(f"{program} did not finish in time. The pool may be down.")
    if status != "0" and text.strip() != "All queues are empty":
        prose = (line for line in map(str.strip, text.splitlines()) if line[:1] not in '[]{},"')
        said = next(prose, "nothing")[:200]
        raise WatchdogError(f'{program} said "{said}" (exit {status or "unknown"}). The pool may be down.')
    return parse(text)


def salvage(text: str) -> list[Ad]:
    """Returns the ads that are whole in the output of a command that failed part of the way."""
    ads = []
    for start in _OBJECT.finditer(text):
        with contextlib.suppress(ValueError, RecursionError):
            ads.append(_DECODER.raw_decode(text, start.end())[0])
    return ads
