import json
import sqlite3
from contextlib import closing

from tests.support.daemon import QUICK
from tests.support.timeline import card
from watchdog.model import Moment, Sample
from watchdog.store import sample_codec


def replayed(daemons, *arguments):
    done = daemons.command("replay", "--json", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_sample_is_packed_small_and_keeps_what_the_policy_reads():
    cards = tuple(card(n, 37, mem_util=None, power_w=612.3, power_limit_w=700) for n in range(8))
    data = sample_codec.encode(Sample(cards, "why", interval=30), "upload", Moment(1, 2.5, "boot"))
    sample, now = sample_codec.decode(1, data)
    assert (len(data), sample.interval, sample.logged_phase, bool(sample.problem), now.steady) == (
        115,
        30,
        "upload",
        True,
        2.5,
    )
    assert {(g.util, g.mem_util, g.mem_mib, g.power_w, g.power_limit_w) for g in sample.gpus} == {
        (37, None, 40000, 612.3, 700)
    }


def test_a_csv_file_and_the_difference_that_another_config_makes(world, daemons):
    rows = [f"{1798200000 + 60 * minute},train,{gpu},0,upload,60\n" for minute in range(70) for gpu in (0, 1)]
    (file := world.folder / "samples.csv").write_text(
        "time,workload,gpu,util,phase,usd_per_hour\n" + "".join(rows)
    )
    (other := world.folder / "other.toml").write_text('[policy]\nadvisory_after = "10m"')
    world.configure()
    assert replayed(daemons, file) == [
        {
            "time": 1798201800,
            "kind": "gpu-idle-advisory",
            "workload": "train",
            "wasted_usd": 30,
            "loud": False,
            "resolves": None,
        },
        {
            "time": 1798203600,
            "kind": "gpu-idle-escalation",
            "workload": "train",
            "wasted_usd": 60,
            "loud": True,
            "resolves": None,
        },
    ]
    assert [(a["change"], a["time"]) for a in replayed(daemons, file, "--against", other)] == [
        ("added", 1798200600),
        ("removed", 1798201800),
    ]
    assert "2 alerts, 1 loud, from 70 samples" in daemons.command("replay", file).stdout
    assert (daemons.command("replay", other).returncode, world.telegram.messages) == (2, [])


def test_history_replays_to_what_was_sent_and_explain_tells_the_story(world, daemons):
    world.runpod.add_pod("pod", world.network.add("pod", 0, 0).port, gpus=2)
    (world.network.servers["pod"].machine.folder / "log").write_text("[phase=upload]")
    rule = {"match": {"lane": "runpod"}, "advisory_after": "500ms"}
    world.configure(**QUICK, rule=[rule], runpod=[world.runpod_table(phase_log="log")])
    daemons.start(EPM_GPU_IDLE_ESCALATION_MIN="10")
    daemons.until_messages(1)
    daemons.sweeps(3)
    story = " ".join(daemons.command("explain", "pod").stdout.split())
    for part in (
        "Now idle: 2 of 2 GPUs at or below 5%",
        "Next gpu-idle-escalation (loud) in 9 min, at",
        "Phase upload, from its log: CPU-only",
        "GPU 1 ▁",
        "advisory_after = 0.5 s (rule[1]) escalation_after = 10 min ($EPM_GPU_IDLE_ESCALATION_MIN)",
        "backstop_after = 20 min (twice escalation_after) remind_after = 2 h (default)",
        "[gpu-idle-advisory] 💤 pod",
        "– delivered",
    ):
        assert part in story
    assert "Did you mean pod?" in daemons.command("explain", "pood").stderr
    world.runpod.pods.clear()
    world.network.unplug("pod")
    daemons.until_messages(2)
    daemons.stop()
    assert [(alert["workload"], alert["kind"]) for alert in replayed(daemons)] == daemons.alerts()


def test_old_samples_are_pruned_as_the_daemon_runs_and_totals_stay(world, daemons):
    world.network.add("lab", 0, 90)
    world.configure(**QUICK, keep_samples="1s", host=[{"name": "lab", "usd_per_hour": 7200}])
    daemons.start()
    daemons.sweeps(40)
    daemons.stop()
    with closing(sqlite3.connect(world.state_dir / "state.db")) as database:
        [(samples,)] = database.execute("SELECT count(*) FROM samples")
        [(held, idle, usd)] = database.execute("SELECT sum(held), sum(idle), sum(wasted_usd) FROM totals")
    assert (0 < samples < 30, held > 6, round(held / idle, 6), round(usd / idle, 6)) == (True, True, 2, 1)
