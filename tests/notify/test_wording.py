from dataclasses import replace

import pytest

from tests.support.timeline import HOUR, START, Life, busy, gpus, idle
from watchdog.notify.markup import as_html, as_plain
from watchdog.notify.phrases import gpus as phrase
from watchdog.notify.wording import word
from watchdog.text import span

VM = gpus(
    8,
    usd_per_hour=88.49,
    deadline=START + 21 * HOUR,
    place="GCP us-central1-a",
    owner="ml",
    link="https://c/?a&b",
)


def texts(workload, *stretches):
    return [as_plain(word(alert)).splitlines() for _, alert in Life(workload).play(*stretches).alerts]


def test_an_escalation_says_what_how_long_and_how_much():
    assert texts(VM, idle(61, "upload"))[1] == [
        "🚨 train-7: 8×H100 idle for 1 h, about $88 so far",
        "$88.49/h; about $1,770 more before its time limit in 20 h",
        "Phase upload",
        "GCP us-central1-a · ml · https://c/?a&b",
        "Uploads need no GPUs: move this step to a CPU machine. Nothing was stopped.",
        "[gpu-idle-escalation]",
    ]


def test_reminders_and_the_end_give_new_totals():
    *_, reminder, end = texts(
        replace(VM, deadline=None, price_is_estimate=True), idle(181, "upload"), busy(2)
    )
    assert reminder[:2] == [
        "🚨 train-7: 8×H100 still idle for 3 h, about $265 so far",
        "$88.49/h (estimate); about $2,124 for each further day",
    ]
    assert end[:2] == ["✅ train-7 is working again", "8×H100 sat idle for 3 h, about $265 in all"]


def test_without_a_price_it_counts_gpu_hours_and_never_zero_dollars():
    [text] = texts(gpus(8, usd_per_hour=None), idle(31))
    assert (text[0], "$" in "".join(text)) == (
        "💤 train-7: 8×H100 idle for 30 min, 4.0 GPU-hours so far",
        False,
    )


def test_every_name_is_escaped():
    nasty = "<i>&\n\x1b[31m"
    workload = replace(VM, name=nasty, owner=nasty, place=nasty, gpu_type=nasty, link='https://c/"><i>')
    html = as_html(word(Life(workload).play(idle(31, nasty)).alerts[0][1]))
    assert ("<i>" in html, "\x1b" in html, html.count("\n")) == (False, False, 5)


@pytest.mark.parametrize(
    ("name", "short"),
    [("NVIDIA A100-SXM4-80GB", "A100"), ("NVIDIA GeForce RTX 4090", "RTX 4090"), ("Tesla T4", "T4"), ("NVIDIA L40S", "L40S"),
     ("NVIDIA RTX A6000", "RTX A6000"), ("NVIDIA GH200 480GB", "GH200"), ("AMPERE", "AMPERE")],
)  # fmt: skip
def test_gpu_names_are_short(name, short):
    assert phrase(2, name) == f"2×{short}"


def test_spans():
    assert [span(s) for s in (2.5, 45, 1800, 3720, 72000, 270000)] == [
        "2.5 s",
        "45 s",
        "30 min",
        "1 h 02 min",
        "20 h",
        "3 d 3 h",
    ]
