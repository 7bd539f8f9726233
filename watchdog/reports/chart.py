"""Draws a workload's last hours for a phone: one band for each GPU, and power below."""

import io
import math
from collections.abc import Sequence
from datetime import datetime, tzinfo

from PIL import Image, ImageDraw, ImageFont

from watchdog.model import Moment, Sample
from watchdog.text import clean

Samples = Sequence[tuple[Sample, Moment]]
Colour = tuple[int, int, int]

_WIDTH, _HEIGHT = 1080, 860
_LEFT, _RIGHT = 130, 1050
_BANDS, _POWER = (170, 560), (600, 730)
_INK, _FAINT, _PAPER = (30, 34, 40), (110, 116, 125), (255, 255, 255)
_WORK, _EMPTY, _GAP, _WASTE, _WATTS = (
    (24, 98, 178),
    (236, 242, 249),
    (190, 190, 190),
    (208, 52, 44),
    (222, 132, 18),
)
# Up to this many GPUs, a band is tall enough to show utilisation by height. Beyond, it is by shade.
_MOST_TALL = 8
_TICKS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200)


def draw(title: str, samples: Samples, marked: tuple[str, float] | None, zone: tzinfo) -> bytes:
    """`marked` has the words for a stretch that runs to the end, such as the idle one, and its start."""
    chart = _Chart(samples)
    chart.text((30, 20), clean(title, 48), 40)
    chart.bands()
    chart.power()
    chart.phases()
    if marked:
        chart.mark(*marked)
    chart.axis(zone)
    output = io.BytesIO()
    chart.image.save(output, "PNG")
    return output.getvalue()


class _Chart:
    """An image, and a way to draw each part of the chart on it."""

    def __init__(self, samples: Samples) -> None:
        self.image = Image.new("RGB", (_WIDTH, _HEIGHT), _PAPER)
        self._pen = ImageDraw.Draw(self.image)
        self._samples = samples
        self._start, self._end = samples[0][1].epoch, samples[-1][1].epoch + samples[-1][0].interval
        ends = [moment.epoch for _, moment in samples[1:]] + [self._end]
        # A sample stands until the next, unless the next is so late that nobody was looking.
        self._spans = [
            (
                sample,
                self._x(at.epoch),
                self._x(end if end - at.epoch <= 3 * sample.interval else at.epoch + sample.interval),
            )
            for (sample, at), end in zip(samples, ends, strict=True)
        ]

    def text(
        self, at: tuple[float, float], text: str, size: int, colour: Colour = _INK, anchor: str = "la"
    ) -> None:
        # The built-in font has little beyond ASCII.
        shown = text.replace("×", "x").replace("…", "...").encode("ascii", "replace").decode()
        self._pen.text(at, shown, colour, ImageFont.load_default(size), anchor)

    def bands(self) -> None:
        cards = max(1, *(len(sample.gpus) for sample, _ in self._samples))
        top, bottom = _BANDS
        height, tall = (bottom - top) / cards, cards <= _MOST_TALL
        for card in range(cards):
            high, low = (
                top + card * height,
                top + (card + 1) * height - (5 if tall else 2 if height > 8 else 0),
            )
            self._box(_LEFT, high, _RIGHT, low, _GAP)
            for sample, left, right in self._spans:
                util = sample.gpus[card].util if card < len(sample.gpus) else None
                if util is not None:
                    shade = tuple(round(a + (b - a) * util / 100) for a, b in zip(_EMPTY, _WORK, strict=True))
                    self._box(left, high, right, low, _EMPTY if tall else (shade[0], shade[1], shade[2]))
                    if tall and util:
                        self._box(left, low - (low - high) * util / 100, right, low, _WORK)
            if tall or card % math.ceil(cards / 8) == 0:
                self.text((_LEFT - 12, (high + low) / 2), f"GPU {card}", 28, _FAINT, "rm")

    def power(self) -> None:
        top, bottom = _POWER
        means = [_mean([gpu.power_w for gpu in sample.gpus]) for sample, _, _ in self._spans]
        limits = [gpu.power_limit_w or 0 for sample, _ in self._samples for gpu in sample.gpus[:1]]
        most = max([1, *limits, *(mean or 0 for mean in means)])
        self._box(_LEFT, top, _RIGHT, bottom, _GAP)
        for mean, (_, left, right) in zip(means, self._spans, strict=True):
            if mean is not None:
                self._box(left, top, right, bottom, (253, 244, 230))
                self._box(left, bottom - (bottom - top) * mean / most, right, bottom, _WATTS)
        if most > 1:
            for level, label in ((top, f"{most:.0f} W"), (bottom, "0")):
                self._box(_LEFT - 8, level - 1, _LEFT, level + 1, _FAINT)
                self.text((_LEFT - 14, level), label, 28, _FAINT, "rm")

    def phases(self) -> None:
        changes = [
            (left, sample.logged_phase)
            for (sample, left, _), before in zip(self._spans, [None, *self._spans], strict=False)
            if sample.logged_phase and (before is None or before[0].logged_phase != sample.logged_phase)
        ]
        for (left, name), (right, _) in zip(changes, [*changes[1:], (_WIDTH, "")], strict=False):
            self._box(left, _BANDS[0] - 42, left + 2, _POWER[1], _INK)
            if (letters := int((right - left - 10) // 16)) >= 3:
                self.text((left + 8, _BANDS[0] - 42), clean(name, letters), 28)

    def mark(self, what: str, since: float) -> None:
        left = self._x(min(max(since, self._start), self._end))
        self._pen.rectangle(
            (min(left, _RIGHT - 4), _BANDS[0] - 4, _RIGHT + 3, _POWER[1] + 3), outline=_WASTE, width=5
        )
        self.text((_RIGHT, 78), what, 34, _WASTE, "ra")

    def axis(self, zone: tzinfo) -> None:
        step = next((tick for tick in _TICKS if (self._end - self._start) / tick <= 6), 86400)
        for at in range(math.ceil(self._start / step) * step, int(self._end) + 1, step):
            label = datetime.fromtimestamp(at, zone).strftime("%H:%M:%S" if step < 60 else "%H:%M")
            self._box(self._x(at), _POWER[1] + 4, self._x(at) + 2, _POWER[1] + 14, _FAINT)
            self.text((min(self._x(at), _RIGHT - 30), _POWER[1] + 18), label, 28, _FAINT, "ma")
        for left, colour, name in (
            (_LEFT, _WORK, "utilisation"),
            (360, _WATTS, "power per GPU"),
            (650, _GAP, "no reading"),
        ):
            self._box(left, 808, left + 28, 836, colour)
            self.text((left + 38, 822), name, 28, _FAINT, "lm")
        self.text((_RIGHT, 822), datetime.fromtimestamp(self._end, zone).strftime("%Z"), 28, _FAINT, "rm")

    def _x(self, epoch: float) -> float:
        return _LEFT + (epoch - self._start) / max(self._end - self._start, 1e-3) * (_RIGHT - _LEFT)

    def _box(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        self._pen.rectangle(
            (round(left), round(top), max(round(left), round(right) - 1), max(round(top), round(bottom) - 1)),
            colour,
        )


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
