"""An upgrade from the first release, whose own code runs here beside the checkout's."""

import json

import pytest

from tests.released.support import Released, extract_release, user_version
from tests.support.daemon import QUICK
from tests.support.sshd import Sshd
from tests.support.standins.telegram import failure
from watchdog.demo.machine import slurm_job

ADVISORY, ESCALATION = "gpu-idle-advisory", "gpu-idle-escalation"


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def old(world, code):
    with Released(world, code) as old:
        assert old.python("-c", "import watchdog.cli; print(watchdog.cli.__file__)").stdout.startswith(
            str(code)
        )
        yield old


@pytest.fixture
def sshd(tmp_path):
    server = Sshd(tmp_path / "sshd")
    yield server
    server.stop()


def configure(world, **more):
    world.configure(
        **QUICK,
        policy={"advisory_after": "500ms"},
        host=[{"name": name, "usd_per_hour": 10} for name in world.network.servers],
        telegram=world.telegram_table(commands=True),
        **more,
    )


def rows(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return {row["name"]: row for row in json.loads(done.stdout)["workloads"]}


def test_the_daemon_goes_on_where_the_release_stopped(world, old, daemons):
    telegram = world.telegram
    world.network.add("told", 0, 0)
    waiting, hushed = (world.network.add(name, 90).machine for name in ("waiting", "hushed"))
    configure(world)
    old.start()
    advisory = old.told(ADVISORY)
    # Telegram shows a message an instant before the daemon learns that it was taken.
    old.until(lambda: "– delivered" in old.command("explain", "told").stdout)
    assert old.command("snooze", "hushed", "1h").returncode == 0
    old.sweeps(2)
    telegram.outage = failure(502, "Bad Gateway")
    hushed.set(0)
    waiting.set(0)
    old.until(lambda: old.events("alerts are waiting") and (old.fleet()["hushed"]["idle_seconds"] or 0) > 1)
    old.stop()
    before = old.fleet()
    assert (old.alerts(), telegram.messages) == ([("told", ADVISORY), ("waiting", ADVISORY)], [advisory])

    telegram.outage = None
    configure(world, rule=[{"match": {"name": "told"}, "escalation_after": "1s", "backstop_after": "1s"}])
    daemons.start()
    escalation = daemons.told(ESCALATION)
    daemons.until_messages(3)
    daemons.sweeps(3)
    assert ("told" in escalation.text, escalation.fields["reply_parameters"]["message_id"]) == (
        True,
        advisory.id,
    )
    assert daemons.alerts() == [("told", ESCALATION)]
    after = rows(daemons.command("status", "--json"))
    for name, row in before.items():
        kept = (
            "id",
            "state",
            "gpu_idle_since_epoch",
            "gpu_idle_advised_phases",
            "snoozed_until",
            "snoozed_by",
        )
        assert {key: after[name][key] for key in kept} == {key: row[key] for key in kept}
        assert after[name]["idle_seconds"] > row["idle_seconds"] > 0
        assert after[name]["wasted_usd"] > row["wasted_usd"] > 0

    telegram.press(advisory, "Snooze 1 h")
    [edit] = daemons.until(lambda: telegram.edits)
    assert (edit.id, edit.text.splitlines()[0]) == (advisory.id, advisory.text.splitlines()[0])
    assert "User 7 snoozed it" in edit.text
    assert rows(daemons.command("status", "--json"))["told"]["snoozed_by"] == "User 7"

    # What the release's snooze held back is still owed.
    assert daemons.command("snooze", "hushed", "0").returncode == 0
    daemons.until(lambda: any("hushed" in message.text for message in telegram.messages))
    daemons.stop()
    assert sorted((message.text.split()[1], message.kind) for message in telegram.messages) == [
        ("hushed:", ADVISORY),
        ("told:", ADVISORY),
        ("told:", ESCALATION),
        ("waiting:", ADVISORY),
    ]


def test_commands_work_beside_the_release_and_leave_its_format_alone(world, old, daemons):
    world.network.add("lab", 0, 0)
    configure(world)
    old.start()
    old.told(ADVISORY)

    def run(*arguments):
        done = daemons.command(*arguments)
        assert (done.returncode, user_version(world.state_dir)) == (0, 1), done.stdout + done.stderr
        return done

    assert rows(run("status", "--json"))["lab"]["gpu_idle_advised_phases"] == ["unknown"]
    assert "No daemon is running" not in run("status").stdout
    assert f"[{ADVISORY}]" in run("explain", "lab").stdout
    assert rows(run("scan", "--json"))["lab"]["state"] == "idle"
    assert "All is well" in run("doctor").stdout

    # The release obeys the checkout's snooze: when that ends, it says its advisory again.
    run("snooze", "lab", "1h")
    assert old.fleet()["lab"]["snoozed_until"]
    old.sweeps(3)
    run("snooze", "lab", "0")
    old.until(lambda: old.alerts() == [("lab", ADVISORY)] * 2)
    old.stop()
    assert user_version(world.state_dir) == 1


def test_the_release_refuses_the_state_of_a_later_format_untouched(world, old, daemons):
    world.network.add("lab", 0)
    configure(world)
    for each in (old, daemons):
        each.start()
        each.sweeps(1)
        each.stop()
    before = (world.state_dir / "state.db").read_bytes()
    for command in ("run", "status"):
        done = old.command(command)
        assert (done.returncode, "newer" in done.stderr) == (1, True), done.stderr
        assert (world.state_dir / "state.db").read_bytes() == before


def test_a_key_restricted_to_the_probe_of_the_release_still_serves(world, old, daemons, sshd):
    (sshd.add("lab", 42).folder / "run.log").write_text("[phase=upload]\n")
    sshd.add("node01", 90, 0)
    sshd.add("login").run_jobs(slurm_job(101, "ablation", "node01", "gpu:h100:1(IDX:1)"))
    (sshd.folder / "probe").write_text(old.command("probe-script").stdout)
    # A login node also has to forward the connections to its nodes.
    options = f'restrict,port-forwarding,command="sh {sshd.folder}/probe"'
    sshd.authorized_keys.write_text(f"{options} {sshd.authorized_keys.read_text()}")
    sshd.start()
    world.configure(
        ssh={"config_file": sshd.config_file},
        host=[{"name": "lab", "phase_log": "~/run.log"}],
        slurm=[{"name": "campus", "login": "login", "users": ["*"]}],
    )
    found = rows(daemons.command("scan", "--json"))
    assert {name: (row["state"], row["gpu_util"], row["phase"]) for name, row in found.items()} == {
        "lab": ("busy", [42], "upload"),
        "ablation": ("idle", [0], None),
    }
