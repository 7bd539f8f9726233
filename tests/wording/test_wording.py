from dataclasses import replace

import pytest

from tests.support.timeline import HOUR, START, Life, busy, down, gpus, idle, idle_with
from watchdog.destinations.telegram.markup import as_html
from watchdog.text import gpus as phrase
from watchdog.text import span
from watchdog.wording.alerts import word

VM = gpus(
    8,
    started=START - HOUR,
    usd_per_hour=88.49,
    deadline=START + 21 * HOUR,
    place="GCP us-central1-a",
    owner="ml",
    link="https://c/?a&b",
)


def texts(workload, *stretches):
    return [text.splitlines() for text in Life(workload).play(*stretches).texts]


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


@pytest.mark.parametrize(
    ("evidence", "seen", "advice"),
    [
        (
            {"sent": 85e6, "cores_busy": 1.1, "cores": 208, "gpu_mib": 0},
            "uploading at 85 MB/s · one core busy of 208 · no GPU memory held",
            "Uploads need no GPUs",
        ),
        ({"received": 2e9, "disk": 9e8}, "downloading at 2.0 GB/s · disk busy at 900 MB/s", "Moving data"),
        ({"cores_busy": 0.97}, "one core busy", "Work on one core"),
        ({"cores_busy": 30, "cores": 96}, "30 of 96 cores busy", "This CPU work"),
        (
            {"cores_busy": 0.1, "gpu_mib": 71680, "process": "vllm"},
            "CPU quiet · 70 GiB of GPU memory held by vllm",
            "Model loaded, no requests",
        ),
        (
            {"cores_busy": 0, "gpu_mib": 8, "people": 1},
            "CPU quiet · no GPU memory held · someone is logged in",
            "Nothing is running",
        ),
        ({"gpu_mib": 0}, "no GPU memory held", "Check that it still"),
    ],
)
def test_evidence_shapes_the_words_and_never_silences_an_alert(evidence, seen, advice):
    [text] = texts(VM, idle_with(31, **evidence))
    assert (text[2], text[4].startswith(advice)) == (seen, True)


def test_never_used_is_said_only_of_a_workload_watched_from_its_start():
    watched = replace(VM, started=START - 60)
    lives = [
        (watched, idle(31)),
        (VM, idle(31)),
        (watched, busy(2) + idle(31)),
        (watched, idle(5) + down(15) + idle(31)),
    ]
    assert ["never used its GPUs" in texts(*life)[0][-2] for life in lives] == [True, False, False, False]


def test_a_busy_cpu_in_an_upload_phase_is_not_blamed_on_the_model():
    [text] = texts(VM, idle_with(31, "upload", cores_busy=2, gpu_mib=480_000))
    assert text[4].startswith("Uploads need no GPUs")
