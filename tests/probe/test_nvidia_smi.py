import csv

import pytest

from watchdog.model import Sample
from watchdog.policy.verdict import read
from watchdog.probe.nvidia_smi import FIELDS, parse, refused_field

USUAL = {
    "index": "0",
    "uuid": "GPU-0",
    "pci.bus_id": "00000000:18:00.0",
    "utilization.gpu": "0",
    "memory.used": "9000",
    "power.draw": "70.10",
    "power.limit": "700.00",
    "mig.mode.current": "Disabled",
    "name": "NVIDIA H100",
}
LOST = "Unable to determine the device handle for GPU1: 0000:82:00.0: Unknown Error"


def row(cells=()):
    cells = USUAL | dict(cells)
    return ", ".join(cells.get(field, "[N/A]") for field in FIELDS) + "\n"


def verdict(text, status=0, held=None):
    table = parse(text, status)
    return read(Sample(table.gpus, table.problem), held, 5)


def test_a_row():
    [gpu] = parse(row({"utilization.gpu": "87", "name": "Odd, Inc. X1"}), 0).gpus
    assert (gpu.util, gpu.mem_mib, gpu.power_w, gpu.encoders) == (87, 9000, 70.1, None)
    assert (gpu.bus, gpu.name) == ("0000:18:00.0", "Odd, Inc. X1")


@pytest.mark.parametrize(
    "spelling",
    ["[N/A]", "N/A", "[Not Supported]", "[Unknown Error]", "[Insufficient Permissions]", "[GPU is lost]", "[Not Found]",
     "[Function Not Found]", "[Requested functionality has been deprecated]", "ERR!", "-", "", "nan", "inf", "-1", "101"],
)  # fmt: skip
def test_a_utilisation_that_is_no_number_is_unknown(spelling):
    assert verdict(row({"utilization.gpu": spelling, "memory.used": "0"})).activity == "unknown"


def test_unified_memory_is_judged_on_utilisation():
    cells = {"memory.used": "[N/A]", "power.limit": "[N/A]"}
    assert [verdict(row(cells | {"utilization.gpu": u})).activity for u in ("0", "96")] == ["idle", "busy"]


@pytest.mark.parametrize(
    ("text", "status", "reason"),
    [
        (
            "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 550.144\n",
            18,
            "reboot",
        ),
        ("Failed to initialize NVML: Unknown Error\n", 255, "container"),
        ("No devices were found\n", 6, "No devices"),
        ("timeout: failed to run command 'nvidia-smi'\n", 127, "not found"),
        (row(), 137, "did not finish"),
        (row() + "1, GPU-1, 0000", 0, "GPU-1"),
        (row() + LOST, 0, "device handle"),
        ("", 0, "no GPUs"),
    ],
)
def test_a_failure_is_unknown_and_says_why(text, status, reason):
    assert verdict(text, status).activity == "unknown"
    assert reason in verdict(text, status).reason.text


def test_a_warning_among_good_rows_is_harmless():
    assert verdict("WARNING: infoROM is corrupted at gpu 0000:00:1E.0\n" + row(), 14).activity == "idle"


def test_a_busy_card_beside_a_lost_one_is_busy():
    assert verdict(row({"utilization.gpu": "99"}) + LOST).activity == "busy"


def test_an_unknown_field_is_named():
    assert refused_field('Field "mig.mode.current" is not a valid field to query.\n\n') == "mig.mode.current"


def test_every_field_is_known_to_every_published_driver(samples):
    for listed in (samples / "nvidia-smi").glob("valid-fields.*.txt"):
        assert [field for field in FIELDS if field not in listed.read_text()] == []


@pytest.mark.parametrize(
    "card", ["h100-590", "h100-mig-590", "h200-590", "l40s-595", "rtx2080s-610", "rtx4080s-595"]
)
@pytest.mark.parametrize(("state", "expected"), [("idle", "idle"), ("load", "busy")])
def test_published_captures(samples, card, state, expected):
    with (samples / f"nvidia-smi/{card}.{state}.query-gpu.csv").open() as stream:
        header, *rows = csv.reader(stream, skipinitialspace=True)
    names = [name.split(" [")[0] for name in header]
    text = "".join(row(zip(names, cells, strict=True)) for cells in rows if cells)
    assert verdict(text).activity == expected
