"""Slurm's notations for host lists, and for the GPUs that are asked for, offered or held."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from watchdog.errors import WatchdogError

# The largest clusters have about 10,000 nodes.
MOST_HOSTS = 100_000
# Above any node's count of GPUs or MIG slices.
MOST_DEVICES = 1024
_HOST = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_GRES = re.compile(r"(?P<name>[\w-]+)(?::(?P<rest>[^()]*))?(?:\((?P<detail>[^()]*)\))?")
_GPUS = re.compile(
    r"(?:^|[,/:])gpu(?::(?![0-9]+(?:$|[,(]))([^:,()=]+)|:\(null\))?(?:[:=]([0-9]{1,6}))?(?=$|[,(])"
)
_SHARES = ("shard", "mps")


class NotationError(WatchdogError):
    """A host list or a GRES string could not be parsed."""


@dataclass(frozen=True)
class GpuAllocation:
    """The GPUs that one job is allocated on one node."""

    indexes: tuple[int, ...] = ()
    gpu_type: str | None = None
    obstacle: str | None = None
    """Why they cannot be judged."""
    shared: bool = False
    kinds: tuple[tuple[str, int], ...] = ()
    """How many of each type."""


def expand_hosts(hostlist: str) -> list[str]:
    """Expands a Slurm host list: `cn[08-10],a` is cn08, cn09, cn10 and a, in that order."""
    hosts: list[str] = []
    for item in _split(hostlist, "[", "]"):
        parts = re.split(r"\[([^\[\]]*)\]", item)
        choices: list[list[str]] = []
        for position, part in enumerate(parts):
            choices.append(_numbers(part, MOST_HOSTS) if position % 2 else [part])
            if len(hosts) + math.prod(map(len, choices)) > MOST_HOSTS:
                raise NotationError(f"a host list names over {MOST_HOSTS:,} nodes.")
        hosts += map("".join, itertools.product(*choices))
    if not all(map(_HOST.fullmatch, hosts)):
        raise NotationError(f"{hostlist[:80]!r} is not a host list.")
    return hosts


@functools.lru_cache(1024)
def parse_gres(detail: str) -> GpuAllocation:
    """Reads one node's entry, such as `gpu:h100:2(IDX:0-1),tmp(CNT:5)`."""
    indexes: list[int] = []
    kinds = []
    gpu_type = obstacle = None
    shared = False
    for item in _split(detail, "(", ")"):
        found = _GRES.fullmatch(item)
        if not found:
            if item.startswith("gpu"):
                raise NotationError(f"{item[:80]!r} is not a GPU allocation.")
        elif found["name"] in _SHARES:
            shared = True
            obstacle = f"it shares cards with other jobs ({found['name']}), so their activity is not its own."
        elif found["name"] == "gpu":
            kind, _, count = (found["rest"] or "").rpartition(":")
            if not re.fullmatch("[0-9]{1,9}", count):
                kind, count = found["rest"] or "", ""
            ranges = (found["detail"] or "").removeprefix("IDX:")
            if count == "0":
                continue
            own = list(map(int, _numbers(ranges, MOST_DEVICES))) if _RANGE.match(ranges) else []
            if not own or (count and int(count) != len(own)):
                obstacle = f"Slurm does not say which GPUs it holds ({item[:60]})."
            indexes += own
            kinds.append((kind.lower(), len(own)))
            gpu_type = gpu_type or (kind if kind not in ("", "(null)") else None)
    return GpuAllocation(tuple(indexes), gpu_type, obstacle, shared, tuple(kinds))


def count_by_type(text: str) -> Counter[str]:
    """Counts the GPUs in a request or in a node's GRES, such as `gres/gpu:a100:2`. No type is the empty one."""
    gpus: Counter[str] = Counter()
    for kind, number in _GPUS.findall(text.strip()):
        gpus[kind.lower()] += int(number or 1)
    return gpus


def shared_cards(used: str) -> Iterator[tuple[str, Sequence[int]]]:
    """Yields the type and the positions of the cards that have shares taken, from a node's `GresUsed`."""
    for item in _split(used.replace(":(null)", ""), "(", ")"):
        found = _GRES.fullmatch(item)
        if not found or found["name"] not in _SHARES:
            continue
        kind, _, count = (found["rest"] or "").lower().rpartition(":")
        detail = found["detail"] or ""
        if _RANGE.match(ranges := detail.removeprefix("IDX:")) and "/" not in detail:
            yield kind, list(map(int, _numbers(ranges, MOST_DEVICES)))
        elif each := re.findall(r"([0-9]{1,9})/[0-9]", detail):  # From 23.11: taken/total for each card.
            yield kind, [position for position, taken in enumerate(each) if int(taken)]
        elif re.fullmatch("[0-9]{1,9}", count):  # Each share may be on a card of its own.
            yield kind, range(min(int(count), MOST_DEVICES))


def _split(text: str, opening: str, closing: str) -> list[str]:
    """Splits at the commas that are outside brackets."""
    items, start, inside = [], 0, False
    for position, character in enumerate(text):
        inside = character == opening or (inside and character != closing)
        if character == "," and not inside:
            items.append(text[start:position])
            start = position + 1
    return [item.strip() for item in (*items, text[start:]) if item.strip()]


def _numbers(ranges: str, most: int) -> list[str]:
    """Expands ranges and keeps their padding: `08-10,3` is 08, 09, 10 and 3."""
    numbers: list[str] = []
    for part in ranges.split(","):
        found = _RANGE.fullmatch(part)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise NotationError(f"{part[:40]!r} is not a range.")
        run = range(int(found[1]), int(found[2] or found[1]) + 1)
        if len(numbers) + len(run) > most:
            raise NotationError(f"the range {ranges[:40]} has over {most:,} entries.")
        numbers += (str(number).zfill(len(found[1])) for number in run)
    return numbers
