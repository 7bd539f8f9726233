"""Reads samples from a CSV file with one row for each GPU and time."""

import csv
import functools
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, pairwise, starmap
from operator import call, itemgetter
from typing import Any, NamedTuple

from watchdog.config.file import decode
from watchdog.errors import WatchdogError
from watchdog.frozen import replace
from watchdog.model import Gpu, Moment, Sample, Workload
from watchdog.reports import csv_cells
from watchdog.text import clean, when

TimedSample = tuple[Workload, Sample, Moment]

# About ten million rows, which are all held in memory to be sorted.
LARGEST = 512 * 1024 * 1024
REQUIRED = ("time", "workload", "gpu", "util")
# A title above the header takes a few lines at most.
_HEADER_WITHIN = 30
# Tools that stamp each GPU's row by itself do so within this long.
_ONE_SAMPLE_SECONDS = 2


def _name(text: str) -> str:
    if not (name := clean(text)):
        raise ValueError("is empty. Each row needs one.")
    return name


def _card(text: str) -> str:
    return re.sub(r"^0*([0-9]+?)(?:[.,]0+)?$", r"\1", _name(text))


_PARSERS: dict[str, Callable[[str], Any]] = {
    "time": csv_cells.epoch,
    "workload": _name,
    "gpu": _card,
    "util": csv_cells.percent,
    "mem_mib": functools.partial(csv_cells.number, thousands=",."),
    "mem_util": csv_cells.percent,
    "power_w": functools.partial(csv_cells.number, thousands=","),
    "power_limit_w": functools.partial(csv_cells.number, thousands=","),
    "phase": lambda text: clean(text, 64) or None,
    "usd_per_hour": csv_cells.number,
}
Row = tuple[Any, ...]
"""The values in the order of `_PARSERS`, and the line's number."""


class CsvError(WatchdogError):
    """The file cannot be read as samples. The text names the line and the fix."""


class _Header(NamedTuple):
    """The line that names the columns."""

    line: int
    delimiter: str
    names: list[str]


class Recording:
    """A file's samples, one workload after another. Each is built only when its turn comes."""

    def __init__(self, rows: dict[str, list[Row]]) -> None:
        self._samples = {name: _moments(rows[name]) for name in sorted(rows)}

    def __len__(self) -> int:
        return sum(map(len, self._samples.values()))

    def __iter__(self) -> Iterator[TimedSample]:
        return chain.from_iterable(starmap(_events, self._samples.items()))


def read(data: bytes) -> Recording:
    if len(data) > LARGEST:
        raise CsvError(f"it is over {LARGEST >> 20} MB. Split it by workload or by time.")
    try:
        text = decode(data)
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")  # As spreadsheets on Windows save it.
    by_workload: dict[str, list[Row]] = defaultdict(list)
    for row in _rows(text):
        by_workload[row[1]].append(row)
    if not by_workload:
        raise CsvError("it has a header and no rows.")
    return Recording(by_workload)


def _column(cell: str) -> str:
    """`Power W`, `power_w` and `Power (W)` are one name, and so are `util [%]` and `util`."""
    name = re.sub(r"[^a-z0-9]+", "_", cell.lower()).strip("_")
    return name if name in _PARSERS else re.sub(r"_(utc|s|w|mib|usd)$", "", name)


def _find_header(lines: list[str]) -> _Header:
    best: list[str] = []
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            names = [_column(cell) for cell in line.split(delimiter)]
            if set(REQUIRED) <= set(names):
                if twice := [name for name in _PARSERS if names.count(name) > 1]:
                    raise CsvError(f"line {number + 1} names the column {twice[0]} twice. Keep one.")
                return _Header(number, delimiter, names)
            best = max(best, [name for name in REQUIRED if name in names], key=len)
    missing = ", ".join(name for name in REQUIRED if name not in best)
    raise CsvError(
        f"no header line with the columns {', '.join(REQUIRED)} was found"
        + when(best, f" (missing: {missing})")
        + "."
    )


def _rows(text: str) -> Iterator[Row]:
    stream = io.StringIO(text, newline=None)
    top = [stream.readline() for _ in range(_HEADER_WITHIN)]
    header = _find_header(top)
    stream.seek(sum(map(len, top[: header.line + 1])))
    width = max(position for position, name in enumerate(header.names) if name) + 1
    # Values repeat endlessly, so each is parsed once. A column that is absent reads an added empty cell.
    wanted = itemgetter(*(header.names.index(name) if name in header.names else -1 for name in _PARSERS))
    parsers = [functools.cache(parse) for parse in _PARSERS.values()]
    reader = csv.reader(
        stream, delimiter=header.delimiter, skipinitialspace=header.delimiter != "\t", strict=True
    )
    try:
        for cells in reader:
            line = header.line + 1 + reader.line_num
            if len(cells) != width:
                cells = _fitted(cells, width, header, line)
            cells.append("")
            try:
                yield (*map(call, parsers, wanted(cells)), line)
            except ValueError:
                if not _is_filler(cells, header):
                    raise _bad_cell(cells, header, line) from None
    except csv.Error as error:
        raise CsvError(f"line {header.line + 1 + reader.line_num}: {error}. Check its quotes.") from None


def _is_filler(cells: list[str], header: _Header) -> bool:
    """An empty line, a comment, or the header again where two files were joined."""
    return not "".join(cells).strip() or cells[0].startswith("#") or set(REQUIRED) <= set(map(_column, cells))


def _fitted(cells: list[str], width: int, header: _Header, line: int) -> list[str]:
    if _is_filler(cells, header):
        return [""] * width
    needed = max(map(header.names.index, REQUIRED)) + 1
    if len(cells) < needed or "".join(cells[width:]).strip():
        raise CsvError(
            f"line {line} has {len(cells)} cells where the header has {width}. "
            f'A value with "{header.delimiter}" in it needs quotes.'
        )
    return (cells + [""] * width)[:width]


def _bad_cell(cells: list[str], header: _Header, line: int) -> CsvError:
    for name, cell in zip(header.names, cells, strict=False):
        try:
            _PARSERS.get(name, str)(cell)
        except ValueError as error:
            return CsvError(f'line {line}: {name} "{clean(cell, 40)}" {error}')
    return CsvError(f"line {line} cannot be read.")


def _moments(rows: list[Row]) -> list[dict[str, Row]]:
    """The rows of each sample, by GPU."""
    groups: list[dict[str, Row]] = []
    began = -float("inf")
    for row in sorted(rows, key=itemgetter(0)):
        same = groups[-1].get(row[2]) if row[0] - began <= _ONE_SAMPLE_SECONDS else row
        if same is None:
            groups[-1][row[2]] = row
        elif same is row or same[0] != row[0]:
            groups.append({row[2]: row})
            began = row[0]
        elif same[:-1] != row[:-1]:
            raise CsvError(
                f"lines {same[-1]} and {row[-1]} give different readings for one GPU at one time. Keep one."
            )
    return groups


def _events(name: str, groups: list[dict[str, Row]]) -> Iterator[TimedSample]:
    cards = sorted(set().union(*groups), key=lambda card: (len(card), card))
    numbered = all(re.fullmatch("[0-9]{1,6}", card) for card in cards)
    indexes = {card: int(card) if numbered else position for position, card in enumerate(cards)}
    times = [next(iter(group.values()))[0] for group in groups]
    gaps = sorted(b - a for a, b in pairwise(times))
    # Two samples say nothing of how often a source samples.
    interval = gaps[(len(gaps) - 1) // 2] if len(gaps) > 1 else 60
    workload = Workload(name, name, "replay", name, gpu_count=len(cards))

    ids = {card: (f"{name}/{card}", indexes[card]) for card in cards}
    for at, group in zip(times, groups, strict=True):
        phase = price = None
        gpus = []
        for card, (uuid, index) in ids.items():
            if card in group:
                _, _, _, util, mib, traffic, watts, limit, its_phase, its_price, _ = group[card]
                gpus.append(Gpu(uuid, index, util, None, None, mib, traffic, watts, limit))
                phase, price = its_phase or phase, price if its_price is None else its_price
        if price is not None and price != workload.usd_per_hour:
            workload = replace(workload, usd_per_hour=price)
        yield workload, Sample(tuple(gpus), logged_phase=phase, interval=interval), Moment(at, at)
