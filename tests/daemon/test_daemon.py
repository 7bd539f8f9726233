import json
import threading

from tests.support.daemon import QUICK
from tests.support.standins.runpod import problem
from tests.support.standins.server import HANG_UP
from watchdog.demo.gcp import error, timestamp
from watchdog.demo.server import Reply

ADVISORY, ESCALATION = "gpu-idle-advisory", "gpu-idle-escalation"
ADVISE = {"advisory_after": "300ms", "escalation_after": 0}


def test_a_failed_listing_keeps_the_fleet_even_across_a_restart(world, daemons):
    world.runpod.add_pod("pod", world.network.add("pod", 0).port)
    world.configure(**QUICK, policy=ADVISE, runpod=[world.runpod_table()])
    daemons.start()
    daemons.until_messages(1)
    world.runpod.outage = problem(401, "expired")
    daemons.stop()
    daemons.start()
    daemons.until(lambda: daemons.events("listing failed"))
    before = daemons.fleet()["pod"]["idle_seconds"]
    daemons.until(lambda: daemons.fleet()["pod"]["idle_seconds"] > before)
    assert json.loads(daemons.command("status", "--json").stdout)["lanes"][0]["ok"] is False
    assert daemons.alerts() == [("pod", ADVISORY)]
    world.runpod.pods.clear()
    world.network.unplug("pod")
    world.runpod.outage = None
    assert "pod is no longer running" in daemons.until_messages(2)[1].text
    assert len(daemons.events("listing failed")) == 1


def test_a_vm_in_an_unreachable_zone_stays_and_a_restart_starts_afresh(world, daemons):
    world.network.add("127.0.1.1", 0)
    vm = world.gcp.add_vm("vm", "127.0.1.1", "g2-standard-4")
    world.gcp.attributes["vm"]["eps/phase"] = "upload"
    world.configure(**QUICK, policy=ADVISE, gcp=[world.gcp_table()], telegram=None)
    daemons.start()
    daemons.until(daemons.alerts)
    with world.gcp.lock:
        world.gcp.vms, world.gcp.unreachable = [], {"us-central1-a"}
    daemons.until(lambda: daemons.events("listing failed"))
    daemons.sweeps(3)
    assert (daemons.fleet()["vm"]["phase"], len(daemons.alerts())) == ("upload", 1)
    world.gcp.vms = [vm | {"lastStartTimestamp": timestamp(1_798_000_000)}]
    world.gcp.unreachable = set()
    daemons.until(lambda: len(daemons.alerts()) == 3)
    assert [kind for _, kind in daemons.alerts()] == [ADVISORY, "resolved", ADVISORY]
    assert daemons.fleet()["vm"]["phase"] is None
    assert daemons.events("alerts go to this log alone")


def test_an_alert_outlives_a_telegram_outage_and_a_crash(world, daemons):
    world.network.add("lab", 0)
    world.telegram.outage = HANG_UP
    world.configure(**QUICK, policy=ADVISE, host=[{"name": "lab"}])
    daemons.start()
    daemons.until(lambda: daemons.events("alerts are waiting"))
    daemons.process.kill()
    daemons.process.wait()
    world.telegram.outage = None
    daemons.start()
    daemons.until_messages(1)
    daemons.sweeps(15)
    assert [message.kind for message in world.telegram.messages] == [ADVISORY]


def test_sigterm_ends_it_while_everything_hangs(world, daemons):
    released = threading.Event()

    def hang(_):
        released.wait(60)
        return HANG_UP

    world.network.add("lab", 0)
    world.network.add("stuck", 0).machine.instead("exec sleep 600")
    world.gcp.outage = world.telegram.outage = hang
    world.configure(
        **QUICK, policy=ADVISE, gcp=[world.gcp_table()], host=[{"name": "lab"}, {"name": "stuck"}]
    )
    daemons.start()
    daemons.until(lambda: world.telegram.requests and world.gcp.requests)
    daemons.stop()
    released.set()
    assert daemons.events("ended")[0]["alerts_waiting"] == 1


def test_rules_price_route_and_ignore(world, daemons):
    for name in ("own", "priced", "ignored"):
        world.network.add(name, 0, 0)
    world.telegram.chats.add(77)
    rules = [
        {"match": {"name": "priced"}, "usd_per_hour": 3, "chat_id": 77},
        {"match": {"lane": "host", "name": "ign*"}, "ignore": True},
    ]
    world.configure(**QUICK, rule=rules, host=[{"name": name} for name in world.network.servers])
    daemons.start(EPM_GPU_IDLE_ADVISORY_MIN="0.005", EPM_GPU_IDLE_ESCALATION_MIN="0.02")
    daemons.until_messages(3)
    daemons.sweeps(10)
    assert sorted(daemons.alerts()) == [("own", ADVISORY), ("priced", ADVISORY), ("priced", ESCALATION)]
    assert sorted((m.chat, m.loud) for m in world.telegram.messages) == [
        (77, False),
        (77, True),
        (4242, False),
    ]
    assert daemons.fleet()["ignored"]["state"] == "idle"
    assert len(daemons.events("state changed")) == 3


def test_forget_key_mends_a_running_daemon(world, daemons):
    world.network.add("lab", 50)
    world.configure(**QUICK, host=[{"name": "lab"}])
    daemons.start()
    daemons.until_state("lab", "busy")
    world.network.unplug("lab")
    world.network.plug_in("lab", new_key=True)
    daemons.until(lambda: "forget-key lab" in daemons.fleet()["lab"]["reason"])
    assert "Did you mean lab?" in daemons.command("forget-key", "labb").stderr
    assert daemons.command("forget-key", "lab").returncode == 0
    daemons.until_state("lab", "busy")


def test_a_second_daemon_is_turned_away(world, daemons):
    world.network.add("lab", 50)
    world.configure(**QUICK, host=[{"name": "lab"}])
    daemons.start()
    second = daemons.command("run")
    assert (second.returncode, "another gpu-watchdog" in second.stderr) == (1, True)


def test_no_secret_reaches_the_log_a_message_or_the_database(world, daemons):
    world.network.add("127.0.1.1", 0)
    world.gcp.add_vm("vm", "127.0.1.1", "g2-standard-4")
    world.runpod.add_pod("pod", world.network.add("pod", 0).port)
    world.runpod.add_pod("odd", 1, gpu="pod-environment-secret")
    world.telegram.mishaps.append(lambda request: Reply(500, {"ok": False, "description": request.path}))
    world.configure(**QUICK, policy=ADVISE, gcp=[world.gcp_table()], runpod=[world.runpod_table()])
    daemons.start()
    daemons.until_messages(2)
    world.runpod.outage = lambda request: problem(403, request.headers["Authorization"])
    world.gcp.outage = lambda request: error(403, "forbidden", request.headers["Authorization"])
    daemons.until(lambda: len(daemons.events("listing failed")) == 3)
    daemons.stop()
    written = b"".join(path.read_bytes() for path in (daemons.log, *world.state_dir.iterdir()))
    written += repr(world.telegram.messages).encode() + daemons.command("status").stdout.encode()
    secrets = [world.telegram.token[10:], world.runpod.key, *world.gcp.tokens, "-secret", "PRIVATE KEY"]
    assert [secret for secret in secrets if secret.encode() in written] == []
