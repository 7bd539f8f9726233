"""A lane and a destination need their own code and a line in a registry, and nothing else."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import QUICK
from watchdog.demo.machine import write_whole
from watchdog.destinations.registry import destination_specs
from watchdog.lanes.registry import lane_specs

ROOT = Path(__file__).parents[1]
WITH_TOYS = "from tests.support import toys; toys.register(); from watchdog.cli.main import main; main()"


@pytest.fixture
def toy(world, daemons):
    def toy(*arguments):
        call = {"args": [sys.executable, "-c", WITH_TOYS, *arguments], "env": world.environment, "cwd": ROOT}
        if arguments != ("run",):
            return subprocess.run(**call, capture_output=True, text=True, timeout=90)
        with daemons.log.open("a") as log:
            daemons.process = subprocess.Popen(**call, stderr=log)
        return None

    write_whole(world.folder / "boxes.json", '{"sleepy": 0, "keen": 90}')
    return toy


def diary(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def test_they_work_in_init_doctor_and_scan(world, toy):
    assert toy("init", "shelf=boxes.json", "diary").returncode == 0
    done = toy("doctor", "--send-test")
    steps = [
        "shelf, sleepy: its GPUs can be read",
        "shelf: boxes.json is level",
        "diary: it can be written in",
    ]
    assert (done.returncode, [step for step in steps if f"ok    {step}" not in done.stdout]) == (0, [])
    assert ["A test from" in text for text in diary(world.folder / "diary")] == [True]
    rows = json.loads(toy("scan", "--json").stdout)["workloads"]
    assert [(row["lane"], row["name"], row["state"]) for row in rows] == [
        ("shelf", "sleepy", "idle"),
        ("shelf", "keen", "busy"),
    ]


def test_their_keys_are_checked_like_any_others(world, toy):
    world.configure(shelf=[{"flie": "a"}], rule=[{"match": {"lane": "shelf"}, "page": "one"}])
    assert [line.partition(": ")[2] for line in toy("scan").stderr.splitlines()] == [
        "shelf[1].file is missing. Add it.",
        "shelf[1].flie is not a known key. Did you mean file?",
        "rule[1].page has nothing to send with. Add a [[diary]] table.",
    ]


def test_they_work_in_the_daemon_and_a_broken_destination_holds_up_no_other(world, daemons, toy):
    good, broken = world.folder / "diary", world.folder / "drawer/diary"
    keys = QUICK | {
        "policy": {"advisory_after": "300ms", "blind_after": "300ms"},
        "shelf": [{"name": "top", "file": "boxes.json"}],
        "diary": [{"name": "good", "file": good}, {"name": "broken", "file": broken}],
    }
    world.configure(**keys)
    toy("run")
    [text] = daemons.until(lambda: diary(good))
    assert (text.startswith("💤 sleepy: 1 GPU idle"), daemons.told("gpu-idle-advisory").text) == (True, text)
    daemons.until(lambda: "drawer is missing" in toy("health").stdout)
    (world.folder / "boxes.json").unlink()
    assert "Shelf top cannot be listed" in daemons.told("lane-blind").text
    daemons.until(lambda: len(diary(good)) == 2)
    daemons.stop()
    broken.parent.mkdir()
    toy("run")
    daemons.until(lambda: len(diary(broken)) == 2)
    assert (sorted(diary(broken)), len(world.telegram.messages)) == (sorted(diary(good)), 2)


def test_the_core_names_no_lane_and_no_destination():
    names = re.compile(rf"""["'\[]({"|".join({*lane_specs(), *destination_specs()} - {"host"})})["'\]]""")
    core = [
        "config",
        "engine",
        "policy",
        "wording",
        "notify",
        "collector",
        "daemon",
        "doctor",
        "reports",
        "store",
    ]
    files = (path for package in core for path in (ROOT / "watchdog" / package).rglob("*.py"))
    assert [
        path.name for path in files if names.search(path.read_text()) and "migration" not in path.parts
    ] == []
