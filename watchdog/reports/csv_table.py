"""What the two kinds of CSV file share: finding the header, reading a row, and passing over what is no row."""

import csv
import functools
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from click import unstyle

from watchdog.errors import WatchdogError
from watchdog.reports import csv_cells
from watchdog.reports.csv_times import TimeColumn, UnclearTime
from watchdog.text import clean, when

REQUIRED = ("time", "workload", "gpu", "util")
# A job's output can have nvidia-smi's own table above the log.
_HEADER_WITHIN = 200
_SUMMARY = re.compile(
    r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|gesamt|average|avg|mean|median|min|max|count)\b",
    re.IGNORECASE,
)

Row = tuple[Any, ...]
"""The values in the order of `parsers`, then the GPU's video work, and last the line's number."""
Parsers = dict[str, Callable[[str], Any]]


class CsvError(WatchdogError):
    """The file cannot be read as samples. The text names the line and the fix."""


class Header(NamedTuple):
    """The line that names the columns."""

    line: int
    delimiter: str
    names: list[str]

    @property
    def is_log(self) -> bool:
        """Whether the names are nvidia-smi's and not ours."""
        return not set(REQUIRED) <= set(self.names)

    @property
    def width(self) -> int:
        return max(position for position, name in enumerate(self.names) if name) + 1


def _name(text: str) -> str:
    # macOS stores accents as separate characters, which a rule typed elsewhere would not match.
    if not (name := clean(unicodedata.normalize("NFC", unstyle(text)))):
        raise ValueError("is empty. Each row needs one.")
    return name


def _card(text: str) -> str:
    return re.sub(r"^0*([0-9]+?)(?:[.,]0+)?$", r"\1", _name(text))


def parsers(times: TimeColumn) -> Parsers:
    """Returns what reads a cell of each column. Values repeat endlessly, so each is read once."""
    plain: Parsers = {
        "time": times.take,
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
    return {name: functools.cache(parse) for name, parse in plain.items()}


_OURS = tuple(parsers(TimeColumn()))


def column(cell: str) -> str:
    """`Power W`, `power_w` and `Power (W)` are one name, and so are `util [%]` and `util`."""
    name = re.sub(r"[^a-z0-9]+", "_", cell.lower()).strip("_")
    return name if name in _OURS else re.sub(r"_(utc|s|w|mi?_?b|usd)$", "", name)


def find_header(stream: io.StringIO) -> Header:
    """Reads up to the header, and leaves the stream at the line after it."""
    best: list[str] = []
    for number in range(1, _HEADER_WITHIN + 1):
        line = stream.readline()
        splits = [Header(number, each, [column(cell) for cell in line.split(each)]) for each in ",;\t|"]
        for header in sorted(splits, key=lambda each: -len(each.names)):
            if not header.is_log:
                if twice := [name for name in _OURS if header.names.count(name) > 1]:
                    raise CsvError(f"line {number} names the column {twice[0]} twice. Keep one.")
                return header
            if "utilization_gpu" in header.names and "--query" not in line:
                return header
            best = max(best, [name for name in REQUIRED if name in header.names], key=len)
    stream.seek(0)
    raise CsvError(_why_no_header(stream.read(10_000), best))


def _why_no_header(top: str, found: list[str]) -> str:
    if "\0" in top:
        return "it is not text. Unpack it, or save the spreadsheet as CSV."
    if re.search(r"\[(?:%|MiB|W)\], |^timestamp, ", top, re.MULTILINE) and len(found) < 2:
        return "it has no column utilization.gpu. Add that to nvidia-smi's --query-gpu."
    missing = ", ".join(name for name in REQUIRED if name not in found)
    return (
        f"no header line with the columns {', '.join(REQUIRED)} was found"
        + when(found, f" (missing: {missing})")
        + "."
        + when(not found, " For an nvidia-smi log with noheader, put its --query-gpu list on a first line.")
    )


def records(stream: io.StringIO, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yields the cells of each line below the header, after the line's number."""
    reader = csv.reader(
        stream, delimiter=header.delimiter, skipinitialspace=header.delimiter != "\t", strict=True
    )
    try:
        for cells in reader:
            yield header.line + reader.line_num, cells
    except csv.Error as error:
        raise CsvError(f"line {header.line + reader.line_num}: {error}. Check its quotes.") from None


def is_blank(cells: list[str]) -> bool:
    """An empty line, or a comment."""
    return not "".join(cells).strip() or cells[0].startswith("#")


def is_summary(cells: list[str]) -> bool:
    """A spreadsheet's total or average, by the word that it starts with."""
    return any(_SUMMARY.match(cell.strip()) for cell in [cell for cell in cells if cell.strip()][:1])


def can_read(parse: Callable[[str], Any], cell: str) -> bool:
    try:
        return parse(cell) is not None
    except ValueError:
        return False


def bad_cell(
    cells: dict[str, str], readers: Parsers, line: int, called: Callable[[str], str] = str
) -> CsvError:
    """Returns the error for a row's first cell that cannot be read. `called` gives a column's name in the file."""
    for name, cell in cells.items():
        try:
            readers.get(name, str)(cell)
        except ValueError as error:
            return CsvError(f'line {line}: {called(name)} "{clean(cell, 40)}" {error}')
    return CsvError(f"line {line} cannot be read.")


def with_times_settled(rows: list[Row], times: TimeColumn) -> list[Row]:
    try:
        settled = times.settle()
    except UnclearTime as error:
        line = next((row[-1] for row in rows if row[0] == error.cell), "?")
        raise CsvError(f'line {line}: time "{clean(error.cell, 40)}" {error}') from None
    return [(settled.get(row[0], row[0]), *row[1:]) for row in rows] if settled else rows
