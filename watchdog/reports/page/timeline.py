"""Each card of a workload over its last hours, as shapes for an SVG."""

import contextlib
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from watchdog.errors import WatchdogError
from watchdog.model import Moment, Sample
from watchdog.reports.fleet_summary import Row
from watchdog.store import queries
from watchdog.store.reader import StateReader

_SECONDS = 6 * 3600
_COLUMNS = 120
_MOST_CARDS = 64
# Nobody was looking if the next sample is later than this many intervals.
_LATE = 3


class Stretch(NamedTuple):
    """Columns in a row in which a card read the same."""

    start: int
    width: int
    util: int
    is_idle: bool


class Timeline(NamedTuple):
    """One workload. A column is the highest reading in its time, and one with no reading is in no stretch."""

    row: Row
    start: float
    end: float
    cards: list[list[Stretch]]
    more_cards: int
    columns: int = _COLUMNS


def timelines(reader: StateReader, rows: Sequence[Row], now: float) -> list[Timeline]:
    found, swept = [], (reader.metadata("swept") or {}).get("epoch", now)
    recent = queries.recent_samples_of_each(reader, [row["id"] for row in rows], swept - _SECONDS)
    for row in rows:
        with contextlib.suppress(WatchdogError):  # A record that cannot be read is warned of elsewhere.
            idle_percent = queries.case(reader, row["id"], now).thresholds.idle_percent
            if samples := recent[row["id"]]:
                found.append(_timeline(row, samples, idle_percent))
    return [each for each in found if each.cards]


def _timeline(row: Row, samples: Sequence[tuple[Sample, Moment]], idle_percent: float) -> Timeline:
    start, end = samples[0][1].epoch, samples[-1][1].epoch + max(samples[-1][0].interval, 0.001)
    cards = max(len(sample.gpus) for sample, _ in samples)
    peaks: list[list[float | None]] = [[None] * _COLUMNS for _ in range(min(cards, _MOST_CARDS))]
    for (sample, at), following in zip(samples, [*(at.epoch for _, at in samples[1:]), end], strict=True):
        until = following if following - at.epoch <= _LATE * sample.interval else at.epoch + sample.interval
        first, stop = (round((each - start) / (end - start) * _COLUMNS) for each in (at.epoch, until))
        for card, gpu in zip(peaks, sample.gpus, strict=False):
            for column in range(min(first, _COLUMNS - 1), min(max(stop, first + 1), _COLUMNS)):
                if gpu.util is not None:
                    card[column] = max(card[column] or 0, gpu.util)
    return Timeline(row, start, end, [_stretches(card, idle_percent) for card in peaks], cards - len(peaks))


def _stretches(peaks: list[float | None], idle_percent: float) -> list[Stretch]:
    def level(util: float | None) -> int | None:
        """In steps of ten, which a band's height can still show."""
        return (
            None if util is None else 0 if util <= idle_percent else max(10, min(100, int(round(util, -1))))
        )

    found, column = [], 0
    for util, same in groupby(peaks, level):
        width = len(list(same))
        if util is not None:
            found.append(Stretch(column, width, util, not util))
        column += width
    return found
