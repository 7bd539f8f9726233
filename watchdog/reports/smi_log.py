"""Reads a log of `nvidia-smi --query-gpu=... --format=csv -l`, with whatever columns it was given.

nvidia-smi writes one *round* at a time: a row for each GPU, always in the same order. A log need not say when a
round was, nor which GPU a row is of.
"""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import call, itemgetter

from watchdog.reports import csv_cells, csv_table
from watchdog.reports.csv_table import CsvError, Header, Parsers, Row
from watchdog.reports.csv_times import TimeColumn
from watchdog.text import count

# For each of our columns, the names that it can have in a log, the best first.
_NAMES = {
    "time": ("timestamp", "time", "datetime", "date"),
    "workload": ("workload", "hostname", "host", "node"),
    "gpu": ("index", "gpu", "uuid", "gpu_uuid", "pci_bus_id", "gpu_bus_id", "pci_bus"),
    "util": ("utilization_gpu",),
    "mem_mib": ("memory_used",),
    "mem_util": ("utilization_memory",),
    "power_w": ("power_draw", "power_draw_average", "power_draw_instant"),
    "power_limit_w": ("enforced_power_limit", "power_limit"),
    "phase": ("phase",),
    "usd_per_hour": ("usd_per_hour",),
}
_VIDEO = ("encoder_stats_sessioncount", "utilization_encoder", "utilization_decoder", "utilization_jpeg")
_MOST_GPUS = 16
# The rows of one round are stamped milliseconds apart, and `-l` waits a second or more between rounds.
_WITHIN_A_ROUND = (0.025, 0.9)

Round = dict[str, Row]


@dataclass(frozen=True)
class LogOptions:
    """What a log may not say itself."""

    name: str = "nvidia-smi"
    every: float | None = None
    """The seconds between rounds."""
    gpus: int | None = None


class Log:
    """One log's rounds, by workload, and what the reader had to assume or leave out."""

    def __init__(self, stream: io.StringIO, header: Header, times: TimeColumn, options: LogOptions) -> None:
        self.notes: list[str] = []
        self.is_dated = _position(header, "time") is not None
        if not self.is_dated and not options.every:
            raise CsvError("it has no timestamp column. Say how often it was sampled, such as --every 5s.")
        self._options = options
        self._restarts: set[int] = set()
        """The lines of the rows that follow a header."""
        self._stated_gpus: int | None = None
        by_workload: dict[str, list[Row]] = defaultdict(list)
        rows = list(self._rows(stream, header, csv_table.parsers(times)))
        for row in csv_table.with_times_settled(rows, times):
            by_workload[row[1]].append(row)
        self.rounds = {name: self._rounds(rows) for name, rows in by_workload.items()}

    def _rows(self, stream: io.StringIO, header: Header, readers: Parsers) -> Iterator[Row]:
        layout, restart, others = _Layout(header, readers, self._options.name), True, []
        is_cut = not stream.getvalue().endswith("\n")
        last_line = stream.getvalue().count("\n") + is_cut
        above: list[str] = []
        for line, cells in csv_table.records(stream, header):
            try:
                row = layout.read(cells, line)
            except ValueError:
                row = None
            if row and not (is_cut and line == last_line and _lost_its_unit(cells, above)):
                if restart:
                    self._restarts.add(line)
                    self._stated_gpus = layout.stated_gpus(cells)
                restart, above = False, cells
                yield row
            elif again := _header_in(cells, layout.header, line):
                layout, restart = _Layout(again, readers, self._options.name), True
                if (_position(again, "time") is not None) != self.is_dated:
                    raise CsvError(
                        f"line {line} starts a log that differs in having timestamps. Split the file."
                    )
            elif csv_table.is_blank(cells) or csv_table.is_summary(cells) or line == last_line:
                continue
            elif layout.looks_like_a_row(cells):
                raise csv_table.bad_cell(layout.cells(cells), readers, line, layout.called)
            else:
                others.append(line)
        if others and not above:
            raise CsvError(
                f"no line fits the header on line {header.line}. Compare it with line {others[0]}."
            )
        if others:
            self.notes.append(
                f"left out {count(len(others), 'line')} with no reading, from line {others[0]} on."
            )

    def _rounds(self, rows: list[Row]) -> list[Round]:
        rounds: list[Round] = []
        # Logs that were joined can differ in whether they name their GPUs.
        for named, part in groupby(rows, key=lambda row: row[2] is not None):
            rounds += (_by_name if named else self._by_position)(list(part))
        if len(rounds) > 1 and len(rounds[-1]) < len(rounds[-2]):
            rounds.pop()  # The log was cut there. No GPU went missing.
        if not self.is_dated:
            every = self._options.every or 0
            return [
                {gpu: (n * every, *row[1:]) for gpu, row in each.items()} for n, each in enumerate(rounds)
            ]
        by_time = {next(iter(each.values()))[0]: each for each in rounds}
        return [by_time[at] for at in sorted(by_time)]

    def _by_position(self, rows: list[Row]) -> list[Round]:
        """Numbers the GPUs of a log that does not, by their place in each round."""
        starts = [n for n, row in enumerate(rows) if not n or row[-1] in self._restarts]
        runs = [rows[start:end] for start, end in pairwise([*starts, len(rows)])]
        size = self._options.gpus or self._stated_gpus
        if self.is_dated:
            bursts = _bursts(rows)
            size = size or _usual_size(bursts)
            if not size:
                raise CsvError(
                    "it has no index column, and its times do not show how many GPUs it has. Add --gpus N."
                )
            runs = bursts if size == _usual_size(bursts) else runs
        elif not size and not (size := _usual_size(runs) if len(runs) > 2 else None):
            size = 1
            self.notes.append(
                "it has no index column, so all rows are taken to be of one GPU. If not, add --gpus N."
            )
        pieces = (run[start : start + size] for run in runs for start in range(0, len(run), size))
        # In a round that lacks a row, nobody can tell whose.
        return [{str(n): row for n, row in enumerate(piece)} for piece in pieces if len(piece) == size]


class _Layout:
    """Where one header has each of our columns."""

    def __init__(self, header: Header, readers: Parsers, name: str) -> None:
        self.header = header
        self._width = header.width
        self._readers = readers
        self._positions = {ours: at for ours in readers if (at := _position(header, ours)) is not None}
        self._video = [at for at, each in enumerate(header.names) if each in _VIDEO]
        # A column that is absent reads an added last cell, as nothing or as the file's name.
        self._wanted = itemgetter(*(self._positions.get(ours, -1) for ours in readers))
        self._parsers = [
            parse
            if ours in self._positions
            else {"": readers[ours](name) if ours == "workload" else None}.get
            for ours, parse in readers.items()
        ]

    def read(self, cells: list[str], line: int) -> Row | None:
        if not self._fits(cells):
            return None
        video = max(csv_cells.number(cells[at]) or 0 for at in self._video) if self._video else None
        return (*map(call, self._parsers, self._wanted([*cells, ""])), video, line)

    def cells(self, cells: list[str]) -> dict[str, str]:
        return {ours: cells[at] for ours, at in self._positions.items()}

    def called(self, ours: str) -> str:
        return re.sub("^(utilization|memory|power)_", r"\1.", self.header.names[self._positions[ours]])

    def looks_like_a_row(self, cells: list[str]) -> bool:
        """Tells a reading with a bad cell from a row of units, or a message that has as many commas."""
        if not self._fits(cells):
            return False
        given = self.cells(cells)
        return any(csv_table.can_read(self._readers[n], given[n]) for n in ("time", "util") if n in given)

    def stated_gpus(self, cells: list[str]) -> int | None:
        stated = dict(zip(self.header.names, cells, strict=False)).get("count", "").strip()
        return int(stated) if stated.isascii() and stated.isdecimal() and len(stated) < 3 else None

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self._width and not "".join(cells[self._width :]).strip() and any(cells)


def _position(header: Header, ours: str) -> int | None:
    return next((header.names.index(name) for name in _NAMES[ours] if name in header.names), None)


def _header_in(cells: list[str], current: Header, line: int) -> Header | None:
    """Returns the header on a line, where a log was started again: perhaps in the middle of a row that was cut."""
    names = [csv_table.column(cell) for cell in cells]
    first, *rest = current.names
    if (
        len(names) >= len(current.names)
        and names[len(names) - len(rest) :] == rest
        and names[-len(rest) - 1].endswith(first)
    ):
        return current
    is_header = "utilization_gpu" in names and not any("--query" in cell for cell in cells)
    return Header(line, current.delimiter, names) if is_header else None


def _lost_its_unit(cells: list[str], above: list[str]) -> bool:
    """Whether a last line stops within a number, as `10` does where the line above has `100 %`."""
    return bool(above) and not cells[-1][-1:].strip("0123456789. ") and above[-1].endswith(("%", "W", "B"))


def _by_name(rows: list[Row]) -> list[Round]:
    """A round ends where a GPU comes that is not further on in nvidia-smi's order."""
    cards = list(dict.fromkeys(row[2] for row in rows))
    if not any(card.startswith("GPU-") for card in cards):
        cards.sort(key=lambda card: (len(card), card))
    rank = {card: n for n, card in enumerate(cards)}
    if rows[0][0] is not None:
        by_place = {(row[0], rank[row[2]]): row for row in rows}
        rows = [by_place[place] for place in sorted(by_place)]
    rounds: list[Round] = []
    last = len(cards)
    for row in rows:
        if rank[row[2]] <= last:
            rounds.append({})
        rounds[-1][row[2]], last = row, rank[row[2]]
    return rounds


def _bursts(rows: list[Row]) -> list[list[Row]]:
    """Splits rows where there is a pause between their times."""
    gaps = [abs(later[0] - earlier[0]) for earlier, later in pairwise(rows)]
    # With up to 16 GPUs, more than 4% of the gaps are between rounds.
    between_rounds = sorted(gaps)[int(len(gaps) * 0.96)] if gaps else 0
    pause = min(max(between_rounds / 2, _WITHIN_A_ROUND[0]), _WITHIN_A_ROUND[1])
    starts = [0, *(n for n, gap in enumerate(gaps, 1) if gap > pause), len(rows)]
    return [rows[start:end] for start, end in pairwise(starts)]


def _usual_size(parts: list[list[Row]]) -> int | None:
    """Returns the length that nearly all parts have, if that can be a machine's GPUs. The last may be cut."""
    whole = parts[:-1] or parts
    [(size, times)] = Counter(map(len, whole)).most_common(1)
    return size if size <= _MOST_GPUS and times >= 0.8 * len(whole) else None
