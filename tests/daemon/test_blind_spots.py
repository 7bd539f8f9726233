import json
import signal

import asyncssh

from tests.support.daemon import QUICK
from tests.support.standins.runpod import Runpod, problem
from watchdog.demo.gcp import error
from watchdog.demo.machine import slurm_job

SOON = {"blind_after": "1s", "unobservable_after": "1s"}


def test_an_expired_key_is_one_loud_alert_across_a_restart_and_then_resolves(world, daemons):
    world.runpod.add_pod("pod", None, runtime={"gpus": [{"util": 90}]})
    world.configure(**QUICK, policy=SOON, runpod=[world.runpod_table()])
    daemons.start()
    daemons.until_state("pod", "busy")
    world.runpod.outage = problem(401, "expired")
    blind = daemons.until_messages(1)[0]
    assert (blind.kind, blind.loud, "has expired" in blind.text, "$3.99/h" in blind.text) == (
        "lane-blind",
        True,
        True,
        True,
    )
    daemons.stop()
    daemons.start()
    daemons.sweeps(15)
    assert daemons.fleet()["pod"]["state"] == "unknown"
    world.runpod.outage = None
    daemons.until_messages(2)
    assert daemons.alerts() == [("runpod", "lane-blind"), ("runpod", "resolved")]


def test_a_blind_lane_that_leaves_the_config_is_closed_and_not_called_mended(world, daemons):
    world.runpod.outage = problem(401, "expired")
    world.network.add("lab", 90)
    world.configure(**QUICK, policy=SOON, runpod=[world.runpod_table()], host=[{"name": "lab"}])
    daemons.start()
    daemons.told("lane-blind")
    world.configure(**QUICK, host=[{"name": "lab"}])
    daemons.process.send_signal(signal.SIGHUP)
    assert "has left the config" in daemons.told("resolved").text
    daemons.sweeps(3)
    assert daemons.alerts() == [("runpod", "lane-blind"), ("runpod", "resolved")]


def test_a_dead_bastion_is_one_alert_and_a_dead_host_its_own(world, daemons):
    for name in ("bastion", "a", "b", "c", "alone"):
        world.network.add(name, 90)
    hosts = [{"name": name, "usd_per_hour": 2, "ssh": {"jump": "bastion"}} for name in "abc"]
    world.configure(**QUICK, policy=SOON, host=[*hosts, {"name": "alone"}])
    daemons.start()
    daemons.until(lambda: [row["state"] for row in daemons.fleet().values()] == ["busy"] * 4)
    for name in ("bastion", "alone"):
        world.network.unplug(name)
    messages = {message.kind: message for message in daemons.until_messages(2)}
    assert (messages["lane-blind"].loud, "3 workloads at $6.00/h" in messages["lane-blind"].text) == (
        True,
        True,
    )
    assert (messages["gpu-unobservable"].loud, "connection refused" in messages["gpu-unobservable"].text) == (
        False,
        True,
    )
    for name in ("bastion", "alone"):
        world.network.plug_in(name)
    daemons.until_messages(4)
    assert sorted(daemons.alerts()) == [
        ("alone", "gpu-unobservable"),
        ("alone", "resolved"),
        ("bastion", "lane-blind"),
        ("bastion", "resolved"),
    ]


def test_a_dead_login_node_is_one_alert(world, daemons):
    world.network.add("node", 90, 90)
    world.network.add("login").machine.run_jobs(
        *(slurm_job(n, f"job-{n}", "node", f"gpu:1(IDX:{n})") for n in (0, 1))
    )
    world.configure(**QUICK, policy=SOON, slurm=[{"name": "c", "login": "login", "users": ["*"]}])
    daemons.start()
    daemons.until_state("job-1", "busy")
    world.network.unplug("login")
    daemons.until_messages(1)
    daemons.sweeps(15)
    assert (daemons.alerts(), len(daemons.fleet())) == ([("c", "lane-blind")], 2)


def test_an_adopted_login_reads_only_its_own_job_and_moves_when_the_jobs_change(world, daemons):
    node, login = world.network.add("node", 0), world.network.add("login").machine
    jobs = [slurm_job(n, f"job-{n}", "node", f"gpu:1(IDX:{n})") for n in (1, 2, 3)]
    node.environment["SLURM_JOB_ID"] = "2"
    login.run_jobs(*jobs[:2])
    world.configure(**QUICK, policy=SOON, slurm=[{"name": "c", "login": "login", "users": ["*"]}])
    daemons.start()
    daemons.until_state("job-2", "idle")
    notice = daemons.until_messages(1)[0]
    assert (notice.loud, '"srun"' in notice.text, daemons.fleet()["job-1"]["state"], node.logins) == (
        False,
        True,
        "unknown",
        1,
    )
    node.environment["SLURM_JOB_ID"] = "3"
    login.run_jobs(*jobs)
    daemons.until_state("job-3", "idle")
    daemons.sweeps(15)
    assert (daemons.fleet()["job-2"]["state"], daemons.alerts()) == ("unknown", [("c", "gpu-unobservable")])


def test_a_machine_seen_by_three_lanes_is_alerted_and_priced_once(world, daemons):
    port = world.network.add("127.0.1.1", *[0] * 8).port
    world.network.config_file.write_text(f"Host node\n Port {port}\n" + world.network.config_file.read_text())
    world.gcp.add_vm("vm", "127.0.1.1")
    lanes = {
        "gcp": [world.gcp_table()],
        "slurm": [{"name": "c", "users": ["*"]}],
        "host": [{"name": "node", "usd_per_hour": 5}],
    }
    login = world.network.servers["127.0.1.1"].machine
    login.run_jobs(slurm_job(1, "job", "node", "gpu:2(IDX:0-1)"))
    lanes["slurm"][0]["login"] = "node"
    world.configure(**QUICK, policy={"advisory_after": "2s"}, **lanes)
    expected = {"job": (2, 88.49 * 2 / 8), "vm": (6, 88.49 * 6 / 8), "node": (0, 0)}
    scanned = json.loads(daemons.command("scan", "--json").stdout)["workloads"]
    assert {row["name"]: (row["gpu_count"], row["usd_per_hour"]) for row in scanned} == expected
    daemons.start()
    daemons.until_messages(2)
    daemons.sweeps(5)
    assert sorted(name for name, _ in daemons.alerts()) == ["job", "vm"]
    assert {
        name: (row["gpu_count"], row["usd_per_hour"]) for name, row in daemons.fleet().items()
    } == expected


def test_several_accounts_a_renamed_one_and_a_rule_that_matches_nothing(world, daemons):
    with Runpod() as team:
        for account, name in ((world.runpod, "mine"), (team, "theirs")):
            account.add_pod(name, None, runtime={"gpus": [{"util": 0}]})
        (world.folder / "key").write_text(team.key)
        other = {"name": "team", "api_url": team.url, "api_key_file": "key"}
        keys = QUICK | {
            "policy": {"advisory_after": "300ms"},
            "rule": [{"match": {"name": "typo-*"}, "ignore": True}],
        }
        world.configure(**keys, runpod=[world.runpod_table(), other])
        daemons.start()
        assert ["Judged from RunPod's API" in message.text for message in daemons.until_messages(2)] == [
            True
        ] * 2
        assert [event["rule"] for event in daemons.events("a rule matches nothing at present")] == ["rule[1]"]
        world.configure(**keys, runpod=[world.runpod_table(name="personal"), other])
        daemons.process.send_signal(signal.SIGHUP)
        daemons.until(lambda: "personal" in daemons.fleet()["mine"]["place"])
        daemons.sweeps(10)
        assert len(daemons.alerts()) == 2


def test_a_zone_that_is_down_does_not_hide_a_later_failure_of_everything(world, daemons):
    world.gcp.unreachable = {"us-east1-b"}
    world.configure(**QUICK, policy=SOON, gcp=[world.gcp_table()])
    daemons.start()
    assert "only in part" in daemons.until_messages(1)[0].text
    world.gcp.outage = error(403, "forbidden", "No")
    assert "cannot be listed" in daemons.until_messages(2)[1].text


def test_a_gateway_is_not_mended_by_its_jobs_ending(world, daemons):
    login = world.network.add("login").machine
    world.network.add("node", 90).listener.update(
        authorized_client_keys=asyncssh.import_authorized_keys(world.network.servers["login"].public_key)
    )
    login.run_jobs(slurm_job(1, "a", "node", "gpu:1(IDX:0)"))
    world.configure(**QUICK, policy=SOON, slurm=[{"name": "c", "login": "login", "users": ["*"]}])
    daemons.start()
    daemons.until_messages(1)
    login.run_jobs()
    daemons.until(lambda: not daemons.fleet())
    daemons.sweeps(5)
    assert daemons.alerts() == [("c", "lane-blind")]


def test_a_machine_in_two_lanes_that_never_showed_its_cards_is_one_alert(world, daemons):
    world.network.add("127.0.1.1")
    world.gcp.add_vm("vm", "127.0.1.1")
    world.configure(
        **QUICK, policy=SOON, gcp=[world.gcp_table()], host=[{"name": "too", "address": "127.0.1.1"}]
    )
    daemons.start()
    daemons.told("gpu-unobservable")
    daemons.sweeps(15)
    assert daemons.alerts() == [("vm", "gpu-unobservable")]
