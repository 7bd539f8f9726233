"""The kinds of output that nvidia-smi is known to give, from the probe's reply to the state that scan shows."""

import pytest

from tests.support.timeline import Life, gpus
from watchdog.model import Endpoint, Share
from watchdog.probe import reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.nvidia_smi import FIELDS

NA, DENIED = "[N/A]", "[Insufficient Permissions]"
LOST = "Unable to determine the device handle for GPU"


def row(
    util,
    mib,
    watts=NA,
    limit=700,
    *,
    index=0,
    traffic=0,
    encoders=0,
    mig="Disabled",
    pstate="P0",
    name="H100",
):
    return f"{index}, GPU-{index}, 00000000:1{index}:00.0, {util}, {traffic}, {mib}, {watts}, {limit}, {encoders}, {mig}, {pstate}, 40, {name}\n"


CASES = {
    "resting in P0": (row(0, 0, 70), 0, None, "idle"),
    "empty MIG card": (row(NA, 59, 71, mig="Enabled"), 0, None, "idle"),
    "MIG slices with no process": (row(NA, 140, 71, mig="Enabled"), 0, "", "idle"),
    "working MIG card": (row(NA, 11000, 430, mig="Enabled"), 0, "GPU-0, 7000, burn", "busy"),
    "loaded MIG card at rest": (row(NA, 11000, 90, mig="Enabled"), 0, "", "unknown"),
    "MIG in an unprivileged pod": (row(NA, DENIED, mig="Enabled"), 0, "", "unknown"),
    "a stuck barrier": (row(0, 70000, 68, 400) + row(100, 70000, 86, 400, index=1), 0, None, "hung"),
    "a stuck all-gather": (row(100, 75000, 152) + row(0, 75000, 129, index=1), 0, None, "hung"),
    "100% with nothing on the card": (row(100, 0, 145, 350), 0, "", "idle"),
    "video encoding": (row(4, 900, 60, encoders=2), 0, None, "busy"),
    "an unknown field": ('Field "uuid" is not a valid field to query.\n\n', 2, None, "unknown"),
    "a library mismatch": (
        "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 550.144\n",
        18,
        None,
        "unknown",
    ),
    "a container that lost its devices": ("Failed to initialize NVML: Unknown Error\n", 255, None, "unknown"),
    "no devices": ("No devices were found\n", 6, None, "unknown"),
    "a lost card fails it all": (
        f"{LOST} 0000:02:00.0: GPU is lost. Reboot the system to recover this GPU\n",
        15,
        None,
        "fault",
    ),
    "a lost card, run together": (f"{LOST}0000:65:00.0: Unknown Error\n", 255, None, "fault"),
    "a lost card among good rows": (row(0, 0) + f"{LOST}1: 0000:82:00.0: Unknown Error\n", 0, None, "fault"),
    "a card that needs a reset": (row(NA, 0, pstate="[GPU requires reset]"), 0, None, "fault"),
    "an old spelling": (row(0, 0, "[Not Supported]", "[Not Supported]"), 0, None, "idle"),
    "ERR! everywhere": (row("ERR!", 0, "ERR!", "ERR!", name="ERR!"), 0, None, "fault"),
    "ERR! on one sensor": (row(80, 9000, "ERR!"), 0, None, "busy"),
    "busy with no visible process": (row(78, 814, 113, 250, traffic=20), 0, "", "busy"),
    "host processes with no names": (
        row(0, 847),
        0,
        "GPU-0, 293, [Not Found]\nGPU-0, 554, [Not Found]",
        "idle",
    ),
    "unified memory": (row(96, NA, 15, NA), 0, None, "busy"),
    "not on the PATH": (
        "timeout: failed to run command 'nvidia-smi': No such file or directory\n",
        127,
        None,
        "unknown",
    ),
}


def sampled(text, status, apps):
    reply = {"gpus": text, "gpus.exit": f"{status}\n"} | (
        {} if apps is None else {"apps": apps, "apps.exit": "0\n"}
    )
    return sample_of([(Share(Endpoint("a", "a")), reading.parse(reply, FIELDS))], None, 60)


@pytest.mark.parametrize("case", CASES)
def test_reading(case):
    *output, expected = CASES[case]
    life = Life(gpus(None, started=None), one_look=True)
    assert life.play([lambda _: sampled(*output)]).state.status == expected


@pytest.mark.parametrize(
    ("name", "shown"), [("/opt/bin/python train.py --key=hush, x", "python"), ("[Not Found]", None)]
)
def test_only_a_process_name_is_kept(name, shown):
    assert sampled(row(0, 900), 0, f"GPU-0, 10, small\nGPU-0, 800, {name}").evidence.process == (
        shown or "small"
    )
