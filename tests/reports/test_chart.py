import io
import random
from datetime import UTC

import pytest
from PIL import Image

from watchdog.model import Gpu, Moment, Sample
from watchdog.reports import chart

START = 1_798_178_400


def story(cards):
    """Five hours: set-up, training with a stretch that was not seen, and an upload."""
    dice, samples = random.Random(1), []
    for minute in (minute for minute in range(300) if not 120 <= minute < 140):
        phase = "setup" if minute < 35 else "train" if minute < 238 else "upload"
        loads = [dice.randint(82, 100) if phase == "train" and minute % 45 else 0 for _ in range(cards)]
        gpus = tuple(
            Gpu(str(n), n, util, power_w=110 + 5.4 * util, power_limit_w=700) for n, util in enumerate(loads)
        )
        samples.append((Sample(gpus, logged_phase=phase), Moment(START + 60 * minute, 0)))
    return samples


@pytest.mark.parametrize("cards", [1, 8, 64])
def test_work_gaps_and_the_idle_stretch_are_where_they_belong(cards):
    image = Image.open(
        io.BytesIO(chart.draw(f"train-7: {cards}×H100", story(cards), ("idle", START + 238 * 60), UTC))
    )

    def at(minute):
        return image.getpixel((130 + round(920 * minute / 300), 550))

    assert (at(100)[0] < 80, at(130), at(270), at(238.7)) == (True, chart._GAP, chart._EMPTY, chart._WASTE)


def test_the_power_labels_are_level_with_the_lines_that_they_name():
    margin = Image.open(io.BytesIO(chart.draw("a", story(8), None, UTC))).convert("L").crop((0, 0, 118, 860))
    for level in chart._POWER:
        _, top, _, bottom = margin.crop((0, level - 20, 118, level + 20)).point(lambda v: v < 200).getbbox()
        assert (top + bottom) / 2 == pytest.approx(20, abs=3)


def test_one_failed_sample_and_an_odd_name_can_be_drawn():
    assert chart.draw("模型\n" * 99, [(Sample(), Moment(START, 0))], ("idle", START + 999), UTC).startswith(
        b"\x89PNG"
    )
