"""Plays what the probe read on real cards through the policy, one reply a minute."""

import json
from pathlib import Path

import pytest

from tests.support.timeline import MINUTE, Life, gpus
from watchdog.model import Endpoint, Share
from watchdog.probe import reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.nvidia_smi import FIELDS

IDLE, HANG = "gpu-idle-advisory", "gpu-hang-suspected"
CARDS = ("h100", "h200")


def replies(card, load):
    lines = [
        json.loads(line)
        for line in (Path(__file__).parent / f"recorded/{card}.jsonl").read_text().splitlines()
    ]
    for reply in lines[lines.index({"load": load}) + 1 :]:
        if "load" in reply:
            return
        yield reply


def watched(card, *loads):
    life = Life(gpus(None, gpu_type=None, started=None), advisory_after=6 * MINUTE, hang_after=6 * MINUTE)
    earlier = None
    for reply in (reply for load in loads for reply in replies(card, load)):
        seen = reading.parse(reply, FIELDS, earlier)
        earlier = seen.counters
        sample = sample_of([(Share(Endpoint("a", "a")), seen)], None, 60)
        life.play([lambda _, sample=sample: sample])
    assert life.minute >= 12
    return life


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize(
    ("load", "kind", "loud", "words"),
    [
        ("empty", IDLE, False, ["CPU quiet · no GPU memory held", "Nothing is running"]),
        ("loaded", IDLE, False, ["17 GiB of GPU memory held by python3", "Model loaded, no requests"]),
        ("one_core", IDLE, False, ["one core busy of 16", "It seems to wait on the CPU"]),
        ("checkpoint", IDLE, False, ["disk busy at", "a slow checkpoint"]),
        ("spinning", HANG, False, ["GPU at 100% but only", "A stuck kernel"]),
        ("spinning_everywhere", HANG, False, ["W of 700 W"]),
        ("stuck_collective", HANG, True, ["; it drew 694 W before"]),
    ],
)
def test_waste_is_named(card, load, kind, loud, words):
    life = watched(card, load)
    assert [(alert.kind, alert.loud) for _, alert in life.alerts] == [(kind, loud)]
    assert [each for each in [f"1×{card.upper()}", *words] if each not in life.texts[0]] == []


@pytest.mark.parametrize(
    ("card", "load"),
    [
        *(
            (card, load)
            for card in CARDS
            for load in ("training", "serving", "small_convolution", "small_recurrent")
        ),
        ("h200", "small_model"),
        ("h200", "small_graph"),
    ],
)
def test_work_is_left_alone(card, load):
    assert watched(card, load).told == []


@pytest.mark.parametrize("card", CARDS)
def test_a_convnet_at_a_third_of_the_limit_is_no_hang_even_after_heavy_training(card):
    assert watched(card, "training", "small_convolution").told == []


@pytest.mark.parametrize(("load", "kind"), [("small_model", IDLE), ("small_graph", HANG)])
def test_work_that_the_card_cannot_tell_from_waste_gets_a_quiet_message_that_allows_for_it(load, kind):
    life = watched("h100", load)
    first = life.alerts[0][1]
    assert (first.kind, first.loud, "a tiny model" in life.texts[0]) == (kind, False, True)
