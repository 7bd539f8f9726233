"""Reads the output of `nvidia-smi --query-gpu`."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

from watchdog.frozen import replace
from watchdog.model import Gpu
from watchdog.text import clean

# Known to every driver since 2021. The name is last because it can hold commas.
FIELDS = (
    "index",
    "uuid",
    "pci.bus_id",
    "utilization.gpu",
    "utilization.memory",
    "memory.used",
    "power.draw",
    "power.limit",
    "encoder.stats.sessionCount",
    "mig.mode.current",
    "pstate",
    "temperature.gpu",
    "name",
)
# The video and image engines, whose work utilization.gpu does not show. Older drivers lack these fields.
_ENGINES = ("utilization.encoder", "utilization.decoder", "utilization.jpeg", "utilization.ofa")
ALL_FIELDS = (*FIELDS[:-1], *_ENGINES, FIELDS[-1])
"""What a machine is asked for, until its driver refuses some."""
ESSENTIAL = ("index", "uuid", "utilization.gpu")
_READ = (
    *("uuid", "utilization.gpu", "memory.used", "utilization.memory", "power.draw", "power.limit"),
    *("name", "pci.bus_id", "mig.mode.current", "encoder.stats.sessionCount", *_ENGINES),
)
# No card's row is longer, and what is kept of cells must stay small.
_LONGEST_ROW = 1000

_NUMBER = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(?: ?(?:%|W|MiB))?")
_INDEX = re.compile(r"[0-9]{1,4}")
_BAD_FIELD = re.compile(r'Field "([\w.]+)" is not a valid field')
_CARD_HEADING = re.compile(r"^GPU ([0-9A-Fa-f:.]+) *$", re.MULTILINE)
_ENGINE_LINE = re.compile(r"^ +(?:Encoder|Decoder|JPEG|OFA) *: (.*?) *$", re.MULTILINE)
_FAULTS = ("requires reset", "is lost", "err!")
_LOST = "Unable to determine the device handle"
# nvidia-smi only warns of a corrupt infoROM; the rows are good.
_HARMLESS_EXITS = (0, 14)
_FIXES = {
    "version mismatch": "The driver was upgraded under it; jobs may be fine, and a reboot fixes it.",
    "NVML: Unknown Error": "A container that lost its devices says this; jobs in it may be fine.",
    "couldn't communicate": "Install or load the NVIDIA driver.",
    "libnvidia-ml": "Put the driver's libraries on the library path of SSH logins.",
}


@dataclass(frozen=True)
class Table:
    """The parsed output of one `nvidia-smi --query-gpu`: the GPUs, and any error."""

    gpus: tuple[Gpu, ...] = ()
    problem: str | None = None
    """Why cards may be missing from it."""
    lost: str | None = None
    """What nvidia-smi said of a card that it can no longer reach."""
    no_devices: bool = False


def refused_field(text: str) -> str | None:
    """Returns the field that an old driver rejected, if any. One such field fails the whole query."""
    found = _BAD_FIELD.search(text)
    return found[1] if found else None


def without(fields: Sequence[str], refused: str | None) -> tuple[str, ...]:
    """Returns the fields to ask for next. A driver that lacks one engine's field lacks the later ones too."""
    lacking = _ENGINES[_ENGINES.index(refused) :] if refused in _ENGINES else (refused,)
    return tuple(name for name in fields if name not in lacking or name in ESSENTIAL)


def with_engines(table: Table, text: str) -> Table:
    """Adds the video engines' figures from `nvidia-smi --query --display=UTILIZATION`, which any driver has."""
    _, *parts = _CARD_HEADING.split(text)
    cells = {
        bus_id(bus): _ENGINE_LINE.findall(part) for bus, part in zip(parts[::2], parts[1::2], strict=True)
    }
    gpus = (replace(gpu, encoders=_video(gpu.encoders, cells.get(gpu.bus or "", ()))) for gpu in table.gpus)
    return replace(table, gpus=tuple(gpus))


def parse(text: str, status: int | None, fields: Sequence[str] = FIELDS) -> Table:
    gpus: dict[int, Gpu] = {}
    remarks, columns, width = [], _columns(tuple(fields)), len(fields)
    for line in text.splitlines():
        cells = line[:_LONGEST_ROW].split(",", width - 1)
        if len(cells) == width and (index := _index(cells[0])) is not None:
            cells.append("")
            gpus[index] = _gpu(index, line, *columns(cells))
        elif line.strip() and not line.startswith("WARNING"):
            remarks.append(line)
    if gpus and not remarks and status in _HARMLESS_EXITS:
        return Table(tuple(gpus.values()))
    lost = next((clean(line) for line in remarks if _LOST in line), None)
    cut = any(_INDEX.fullmatch(line.partition(",")[0].strip()) for line in remarks)
    failed = not gpus or cut or status not in _HARMLESS_EXITS
    return Table(
        tuple(gpus.values()),
        lost or (_explain(remarks, status) if failed else None),
        lost,
        "No devices" in text and not gpus,
    )


def number(cell: str | None) -> float | None:
    """Returns the number in a cell, or `None` for any of nvidia-smi's many ways to say that it has none."""
    if cell and len(cell) < 10 and cell.isdecimal():
        return float(cell)
    found = _NUMBER.fullmatch(cell) if cell else None
    return float(found[1]) if found else None


def bus_id(text: str) -> str:
    """Normalises a PCI address: nvidia-smi pads the domain to eight digits, the kernel to four."""
    return text.strip().lower()[-12:]


@functools.lru_cache(16)
def _columns(fields: tuple[str, ...]) -> Callable[[list[str]], tuple[str, ...]]:
    """Returns what picks `_gpu`'s cells out of a row. A field that was not asked for is the empty cell after it."""
    return itemgetter(*(fields.index(name) if name in fields else len(fields) for name in _READ))


# A fleet's cells repeat, and reading them anew would be the daemon's largest cost.
@functools.lru_cache(4096)
def _figure(cell: str) -> float | None:
    return number(cell.strip())


@functools.lru_cache(64)
def _index(cell: str) -> int | None:
    return int(cell) if _INDEX.fullmatch(cell.strip()) else None


@functools.lru_cache(256)
def _description(
    name: str, bus: str, mig: str, *video: str
) -> tuple[str | None, str | None, bool, float | None]:
    """Returns a card's model, its PCI address, whether it has MIG on, and its video work."""
    name = name.strip()[:200]
    model = None if not name or name.startswith(("[", "ERR!")) else clean(name, 60)
    sessions, *engines = map(str.strip, video)
    return model, bus_id(bus) or None, mig.strip() == "Enabled", _video(number(sessions), engines)


def _gpu(
    index: int, line: str, uuid: str, util: str, mib: str, traffic: str, watts: str, limit: str, *rest: str
) -> Gpu:
    percent, fault = _figure(util), None
    if "[G" in line or "!" in line:
        fault = next((word for word in _FAULTS if word in line.lower()), None)
        # ERR! in one cell, with a good utilisation beside it, is a passing sensor fault.
        fault = ("reads ERR!" if percent is None else None) if fault == "err!" else fault
    model, bus, mig, video = _description(*rest)
    percent = percent if percent is not None and percent <= 100 else None
    figures = _figure(mib), _figure(traffic), _figure(watts), _figure(limit)
    return Gpu(uuid.strip()[:64], index, percent, model, bus, *figures, video, mig, fault)


def _video(most: float | None, percentages: Iterable[str | None]) -> float | None:
    """Returns the highest of a figure and the engines' utilisations, or `None` if none is known."""
    for cell in percentages:
        if (value := number(cell)) is not None and (most or 0) <= value <= 100:
            most = value
    return most


def _explain(remarks: list[str], status: int | None) -> str:
    if status == 126:
        return "nvidia-smi may not be run. On Container-Optimized OS, mount /var/lib/nvidia with exec."
    if status == 127:
        return "nvidia-smi was not found. Install the NVIDIA driver, or put it on the PATH of SSH logins."
    if status == 137:
        return "nvidia-smi did not finish in time. Its driver may be stuck, or ssh.timeout is too short."
    said = clean(remarks[0]) if remarks else "no GPUs"
    fix = next((fix for sign, fix in _FIXES.items() if sign in said), "")
    return f'nvidia-smi said "{said}" (exit {status}). {fix}'.strip()
