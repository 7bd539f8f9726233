import json
import re

import pytest

from tests.support.daemon import QUICK
from tests.support.standins.runpod import problem
from watchdog.demo import story

PUBLIC = {"id", "lane", "name", "owner", "state", "reason", "gpu_count", "gpu_util", "phase", "usd_per_hour", "wasted_usd",
          "gpu_idle_since_epoch", "gpu_idle_advised_phases", "gpu_idle_escalated_phases"}  # fmt: skip


def test_version(daemons):
    assert re.fullmatch(r"gpu-watchdog \d+\.\d+\.\d+\n", daemons.command("--version").stdout)


def test_scan_and_status_print_one_shape_for_every_lane(world, daemons):
    story.set_up(world)
    done = daemons.command("scan", "--json")
    scanned = json.loads(done.stdout)
    assert (done.returncode, done.stderr, scanned["schema"], world.telegram.messages) == (0, "", 1, [])
    rows = {row["name"]: row for row in scanned["workloads"]}
    assert {name for name, row in rows.items() if row["state"] == "idle"} == {
        "train-7",
        "notebook",
        "ablation",
    }
    assert (rows["train-7"]["reason"], rows["train-7"]["gpu_util"]) == ("8 of 8 GPUs at or below 5%", [0] * 8)
    assert (rows["ablation"]["usd_per_hour"], rows["ablation"]["phase"]) == (None, "scoring")
    daemons.start()
    daemons.sweeps(2)
    status = json.loads(daemons.command("status", "--json").stdout)
    assert (status.keys(), status["lanes"]) == (scanned.keys(), scanned["lanes"])
    [fields] = {frozenset(row) for row in status["workloads"] + scanned["workloads"]}
    assert fields >= PUBLIC


def test_scan_exits_1_when_a_lane_fails_and_still_shows_the_rest(world, daemons):
    world.network.add("lab", 80)
    world.runpod.outage = problem(401, "expired")
    world.configure(runpod=[world.runpod_table()], host=[{"name": "lab"}])
    done = daemons.command("scan", TELEGRAM_BOT_TOKEN="")
    assert (done.returncode, "busy" in done.stdout, "Cannot list runpod" in done.stdout) == (1, True, True)


def test_scan_of_named_hosts_needs_no_config_and_honours_the_ssh_config(world, daemons):
    world.network.add("lab", 0, 0)
    world.network.add("off", 0)
    world.network.unplug("off")
    (world.folder / ".ssh").mkdir()
    (world.folder / ".ssh/config").write_text(world.network.config_file.read_text())
    world.config_file.touch()
    done = daemons.command("scan", "lab")
    assert (done.returncode, done.stdout.splitlines()[1].split()) == (
        0,
        ["lab", "host", "2×H100", "idle", "0"],
    )
    done = daemons.command("scan", "off")
    assert (done.returncode, "connection refused" in done.stdout) == (1, True)


def test_a_wrong_config_exits_2_without_a_traceback(world, daemons):
    world.configure(sample_every=60, hosts=[{"name": "lab"}])
    for command in ("run", "scan"):
        done = daemons.command(command)
        assert (done.returncode, len(done.stderr.splitlines()), done.stdout) == (2, 2, "")


def test_status_before_any_run_says_what_to_do(world, daemons):
    world.configure(**QUICK)
    done = daemons.command("status")
    assert (done.returncode, "gpu-watchdog run" in done.stderr, world.state_dir.exists()) == (1, True, False)


def test_the_demo_ends_by_itself_with_clean_output(daemons, tmp_path):
    done = daemons.command("demo", "--html", page := tmp_path / "demo.html", EPM_GPU_IDLE_ADVISORY_MIN="999")
    assert (done.returncode, done.stderr, "SIMULATED" in done.stdout) == (0, "", True)
    assert [done.stdout.count(f"[gpu-idle-{tier}]") for tier in ("advisory", "escalation")] == [3, 3]
    assert all(words in page.read_text() for words in ("train-7: 8×H100 idle", "Against the period before"))


@pytest.mark.parametrize(
    ("name", "value"), [("NO_PROXY", "[::1],fd00::/8"), ("SSL_CERT_FILE", "/nonexistent")]
)
def test_a_bad_proxy_or_certificate_variable_is_named(world, daemons, name, value):
    world.configure(runpod=[world.runpod_table()])
    done = daemons.command("scan", **{name: value})
    assert (done.returncode, name in done.stderr, "Traceback" in done.stderr) == (1, True, False)
