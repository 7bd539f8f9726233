"""Reads samples from a CSV file with one row for each GPU and time: in our own columns, or nvidia-smi's."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, starmap
from operator import call, itemgetter

from watchdog.config.file import decode
from watchdog.frozen import replace
from watchdog.model import Gpu, Moment, Sample, Workload
from watchdog.reports import csv_table
from watchdog.reports.csv_table import REQUIRED, Header, Parsers, Row
from watchdog.reports.csv_table import CsvError as CsvError
from watchdog.reports.csv_times import DateOrder, TimeColumn
from watchdog.reports.smi_log import Log, LogOptions

TimedSample = tuple[Workload, Sample, Moment]

# About ten million rows, which are all held in memory to be sorted.
LARGEST = 512 * 1024 * 1024
# Tools that stamp each GPU's row by itself do so within this long.
_ONE_SAMPLE_SECONDS = 2


class Recording:
    """A file's samples, one workload after another. Each is built only when its turn comes."""

    def __init__(
        self, samples: dict[str, list[dict[str, Row]]], notes: Sequence[str] = (), *, is_dated: bool = True
    ) -> None:
        self._samples = {name: samples[name] for name in sorted(samples) if samples[name]}
        self.notes = notes
        """What the reader assumed or left out, which the user should know."""
        self.is_dated = is_dated
        """If not, its times are seconds since its start."""

    def __len__(self) -> int:
        return sum(map(len, self._samples.values()))

    def __iter__(self) -> Iterator[TimedSample]:
        return chain.from_iterable(starmap(_events, self._samples.items()))


def read(data: bytes, options: LogOptions | None = None, dates: DateOrder | None = None) -> Recording:
    if len(data) > LARGEST:
        raise CsvError(f"it is over {LARGEST >> 20} MB. Split it by workload or by time.")
    try:
        text = decode(data)
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")  # As spreadsheets on Windows save it.
    stream, times, options = io.StringIO(text, newline=None), TimeColumn(dates), options or LogOptions()
    header = csv_table.find_header(stream)
    if header.is_log:
        log = Log(stream, header, times, options)
        recording = Recording(log.rounds, log.notes, is_dated=log.is_dated)
    else:
        by_workload: dict[str, list[Row]] = defaultdict(list)
        rows = list(_rows(stream, header, csv_table.parsers(times)))
        for row in csv_table.with_times_settled(rows, times):
            by_workload[row[1]].append(row)
        recording = Recording({name: _moments(rows) for name, rows in by_workload.items()})
    if not len(recording):
        raise CsvError("it has a header and no rows.")
    if options.every and recording.is_dated:
        recording.notes = [*recording.notes, "it has its own times, so --every is not used."]
    return recording


def _rows(stream: io.StringIO, header: Header, readers: Parsers) -> Iterator[Row]:
    # A column that is absent reads an added empty cell.
    wanted = itemgetter(*(header.names.index(name) if name in header.names else -1 for name in readers))
    parsers, width = list(readers.values()), header.width
    begun, footnote = False, None
    for line, cells in csv_table.records(stream, header):
        try:
            if len(cells) != width:
                cells = _fitted(cells, header)
            cells.append("")
            row = (*map(call, parsers, wanted(cells)), None, line)
        except ValueError:
            if _is_filler(cells, header, readers):
                continue
            error = _fault(cells, header, readers, line)
            if _has_reading(cells, header, readers):
                raise footnote or error from None
            # Words under the header are units, and words at the end a footnote. Between rows they are a fault.
            footnote = footnote or (error if begun else None)
        else:
            if footnote:
                raise footnote
            begun = True
            yield row


def _fitted(cells: list[str], header: Header) -> list[str]:
    """Returns a row with as many cells as the header, if only empty ones are missing or too many."""
    if len(cells) <= max(map(header.names.index, REQUIRED)) or "".join(cells[header.width :]).strip():
        raise ValueError
    return (cells + [""] * header.width)[: header.width]


def _is_filler(cells: list[str], header: Header, readers: Parsers) -> bool:
    """An empty line, a comment, a total, or the header again where two files were joined."""
    if csv_table.is_blank(cells) or set(REQUIRED) <= set(map(csv_table.column, cells)):
        return True
    given = defaultdict(str, zip(header.names, cells, strict=False))
    if not any(given[name].strip() for name in REQUIRED[:3]):
        return True
    is_whole = csv_table.can_read(readers["time"], given["time"]) and given["gpu"].strip()
    return not is_whole and any(
        csv_table.is_summary([cell]) for cell in (*cells[:1], *map(given.__getitem__, REQUIRED[:3]))
    )


def _has_reading(cells: list[str], header: Header, readers: Parsers) -> bool:
    given = dict(zip(header.names, cells, strict=False))
    return any(csv_table.can_read(readers[name], given.get(name, "")) for name in ("time", "util"))


def _fault(cells: list[str], header: Header, readers: Parsers, line: int) -> CsvError:
    try:
        _fitted(cells, header)
    except ValueError:
        return CsvError(
            f"line {line} has {len(cells)} cells where the header has {header.width}. "
            f'A value with "{header.delimiter}" in it needs quotes.'
        )
    return csv_table.bad_cell(dict(zip(header.names, cells, strict=False)), readers, line)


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
                _, _, _, util, mib, traffic, watts, limit, its_phase, its_price, video, _ = group[card]
                gpus.append(Gpu(uuid, index, util, None, None, mib, traffic, watts, limit, video))
                phase, price = its_phase or phase, price if its_price is None else its_price
        if price is not None and price != workload.usd_per_hour:
            workload = replace(workload, usd_per_hour=price)
        yield workload, Sample(tuple(gpus), logged_phase=phase, interval=interval), Moment(at, at)
