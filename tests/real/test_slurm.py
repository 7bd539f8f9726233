import json

import pytest

from tests.support.daemon import QUICK
from tests.support.old_driver import NO_ENGINES, OLD_DRIVER
from tests.support.standins.machine import Machine
from tests.support.waiting import until
from watchdog.demo.machine import write_program

NO_JSON = """#!/bin/sh
[ "$1" = --json ] && echo "squeue: unrecognized option '--json'" >&2 && exit 1
PATH=${PATH#*:} exec squeue "$@"
"""


def scan(daemons, **variables):
    done = daemons.command("scan", "--json", **variables)
    fleet = json.loads(done.stdout)
    return fleet["lanes"][0]["error"], {row["place"].split()[3]: row for row in fleet["workloads"]}


def test_json_and_text_agree_whatever_jobs_are_called(world, daemons, sshd, slurm):
    sshd.add("gpu1", 10, 20, 30, 40)
    sshd.add("gpu2", 50, 60, 70, 80)
    sshd.start()
    forged = (
        "x\n   UserId=a(1)\n     Nodes=gpu2 Mem=0 GRES=gpu:1(IDX:3)\n   MinCPUsNode=1\n\nJobId=77 JobName=y"
    )
    slurm.submit(
        forged,
        "-w",
        "gpu1",
        "--gres=gpu:2",
        "--comment",
        "a=1\n   StdOut=/etc/hosts",
        script="echo [phase=one]",
    )
    slurm.until_running(1)
    slurm.submit("wide|job", "-N2", "--gpus-per-node=1", "-t", "60")
    slurm.until_running(2)
    slurm.submit(
        "array",
        "--array=0-1",
        "-w",
        "gpu2",
        "--gpus=1",
        "-o",
        "%x-%a.log",
        script="echo [phase=t$SLURM_ARRAY_TASK_ID]",
    )
    slurm.submit("cpu")
    slurm.submit("held", "-H", "--gres=gpu:1")
    slurm.until_running(5)
    world.configure(ssh={"config_file": sshd.config_file}, slurm=[{"name": "rig"}])
    variables = slurm.environment | {"SQUEUE_PARTITION": "none", "SQUEUE_STATES": "PD"}

    error, by_json = scan(daemons, **variables)
    assert error is None
    assert {job: (row["gpu_util"], row["phase"]) for job, row in by_json.items()} == {
        "1": ([10, 20], "one"),
        "2": ([30, 50], None),
        "3_0": ([60], "t0"),
        "3_1": ([70], "t1"),
    }
    assert by_json["2"]["deadline"] - by_json["2"]["started"] == 3600
    write_program(world.folder / "old/squeue", NO_JSON)
    assert scan(daemons, **variables, PATH=f"{world.folder}/old:/usr/bin:/bin") == (None, by_json)


def test_a_controller_that_is_down_is_an_error_in_both_forms(world, daemons, slurm):
    world.configure(slurm=[{"name": "rig"}])
    assert scan(daemons, **slurm.environment) == (None, {})
    slurm.end("controller")
    write_program(world.folder / "old/squeue", NO_JSON)
    for path in ("/usr/bin:/bin", f"{world.folder}/old:/usr/bin:/bin"):
        assert "controller may be down" in scan(daemons, **slurm.environment, PATH=path)[0]


def test_exclusive_and_heterogeneous_jobs_hold_the_right_cards(world, daemons, sshd, slurm):
    sshd.add("gpu1", 10, 20, 30, 40)
    sshd.add("gpu2", 50, 60, 70, 80)
    sshd.start()
    world.configure(ssh={"config_file": sshd.config_file}, slurm=[{"name": "rig"}])
    write_program(world.folder / "old/squeue", NO_JSON)

    def both_forms():
        first, second = (
            scan(daemons, **slurm.environment, PATH=f"{world.folder}/{form}:/usr/bin:/bin")
            for form in ("new", "old")
        )
        assert first == second
        return first[0], {job: row["gpu_util"] for job, row in first[1].items()}

    job = slurm.submit("whole", "--exclusive", "-w", "gpu2")
    slurm.until_running(1)
    assert both_forms() == (None, {"1": [50, 60, 70, 80]})
    slurm.run("scancel", job)
    slurm.submit("parts", "-w", "gpu1", "--gres=gpu:1", ":", "-w", "gpu2", "--gres=gpu:2")
    slurm.until_running(2)
    assert both_forms() == (None, {"2+0": [10], "2+1": [50, 60]})


def test_srun_samples_each_job_with_one_step_and_not_too_often(world, daemons, sshd, slurm):
    login = sshd.add("login", environment=slurm.environment)
    Machine(login.folder / "gpu1", 90, 0, 0, 0)
    Machine(login.folder / "gpu2", 0, 0, 0, 0)
    login.instead("MACHINE=$MACHINE/$SLURMD_NODENAME")
    sshd.start()
    slurm.submit("busy", "-w", "gpu1", "--gres=gpu:1")
    slurm.until_running(1)
    slurm.submit("wide", "-N2", "--gpus-per-node=2", script="echo [phase=upload]")
    slurm.until_running(2)
    cluster = {"name": "rig", "login": "login", "sample_via": "srun"}
    world.configure(
        **QUICK | {"discover_every": "5s"}, ssh={"config_file": sshd.config_file}, slurm=[cluster]
    )
    daemons.start()
    assert daemons.until_state("busy", "busy")["gpu_util"] == [90]
    wide = daemons.until_state("wide", "idle")
    daemons.sweeps(20)
    assert (wide["gpu_util"], wide["phase"], len(login.calls), sshd.logins()) == ([0] * 4, "upload", 3, 1)


def test_a_controller_that_goes_down_is_one_alert_and_loses_no_job(world, daemons, sshd, slurm):
    sshd.add("login", environment=slurm.environment)
    node = sshd.add("gpu1", 90, 0, 0, 0)
    sshd.start()
    slurm.submit("job", "-w", "gpu1", "--gres=gpu:1")
    slurm.until_running(1)
    cluster = {"name": "rig", "login": "login", "blind_after": "1s"}
    world.configure(
        **QUICK, policy={"advisory_after": "1s"}, ssh={"config_file": sshd.config_file}, slurm=[cluster]
    )
    daemons.start()
    daemons.until_state("job", "busy")
    slurm.end("controller")
    blind = daemons.until_messages(1)[0]
    assert (blind.kind, blind.loud, "controller may be down" in blind.text) == ("lane-blind", True, True)
    node.set(0, 0, 0, 0)
    assert "could not be listed" in daemons.until_messages(2)[1].text
    slurm.start_controller()
    daemons.until_messages(3)
    assert daemons.alerts() == [("rig", "lane-blind"), ("job", "gpu-idle-advisory"), ("rig", "resolved")]


def test_a_login_that_allows_only_a_few_commands_still_gives_discovery(world, daemons, sshd, slurm):
    gate = sshd.folder / "gate"
    write_program(
        gate,
        '#!/bin/sh\nset -f -- $SSH_ORIGINAL_COMMAND\ncase $1 in squeue | scontrol) exec "$@" ;; esac\necho Rejected\nexit 1\n',
    )
    sshd.add("login", environment=slurm.environment, settings=f"ForceCommand {gate}\nAllowTcpForwarding no")
    sshd.add("gpu1", 0)
    sshd.start()
    slurm.submit("my job", "-w", "gpu1", "--gres=gpu:2")
    slurm.until_running(1)
    for users in ({}, {"users": [sshd.user]}):
        world.configure(
            ssh={"config_file": sshd.config_file}, slurm=[{"name": "rig", "login": "login", **users}]
        )
        error, jobs = scan(daemons)
        assert (error, jobs["1"]["name"], jobs["1"]["gpu_count"]) == (None, "my job", 2)
        assert "does not forward" in jobs["1"]["reason"]


def test_contention_and_capacity(world, daemons, sshd, slurm):
    sshd.add("gpu1", 0, 0, 0, 90)
    sshd.start()
    slurm.run("scontrol", "update", "nodename=gpu2", "state=drain", "reason=test")
    for number, (name, gpus) in enumerate((("sleeper", 3), ("worker", 1)), 1):
        slurm.submit(name, f"--gres=gpu:{gpus}")
        slurm.until_running(number)
    slurm.submit("nightly", "--gres=gpu:a100:2", "--constraint=fast&ib")
    slurm.submit("too-big", "--gpus=4", "-N1")
    slurm.submit("held", "-H", "--gres=gpu:1")
    policy = {"contention_after": "2s", "advisory_after": "5s"}
    world.configure(**QUICK, policy=policy, ssh={"config_file": sshd.config_file}, slurm=[{"name": "rig"}])
    daemons.start(**slurm.environment)
    text = daemons.told("gpu-contention").text
    assert [name in text for name in ("nightly", "sleeper", "worker", "too-big", "held")] == [
        True,
        True,
        False,
        False,
        False,
    ]
    assert "2 jobs waiting for GPUs" in daemons.told("gpu-idle-advisory").text
    [cluster] = json.loads(daemons.command("capacity", "--json", **slurm.environment).stdout)["clusters"]
    assert [cluster[key] for key in ("total", "allocated", "idle", "free", "waiting", "left_out")] == [
        4,
        4,
        3,
        0,
        6,
        4,
    ]


def capacity(daemons, slurm, *options):
    done = daemons.command("capacity", "--json", *options, **slurm.environment)
    return done.returncode, json.loads(done.stdout)["clusters"][0]


@pytest.mark.parametrize("slurm", [{"shares": True}], indirect=True)
def test_one_share_takes_a_card_out_of_the_whole_ones(world, daemons, sshd, slurm):
    sshd.add("gpu1", 0, 0, 0, 0)
    sshd.add("gpu2", 0, 0, 0, 0)
    sshd.start()
    world.configure(ssh={"config_file": sshd.config_file}, slurm=[{"name": "rig", "users": ["*"]}])
    for number, gres in enumerate(("shard:1", "mps:50", "shard:4"), 1):
        slurm.submit("part", f"--gres={gres}")
        slurm.until_running(number)
    slurm.submit("whole", "-w", "gpu1", "--gres=gpu:1")
    slurm.until_running(4)
    status, report = capacity(daemons, slurm, "--need", "5")
    assert (status, report["free_whole"], report["most_on_one_node"], report["notes"]) == (1, 4, 3, [])


@pytest.mark.parametrize("pause", [("scontrol", "suspend"), ("scancel", "--signal=STOP")])
def test_a_paused_job_still_holds_its_gpus(world, daemons, sshd, slurm, pause):
    sshd.add("gpu1", 0, 0, 0, 0)
    sshd.start()
    world.configure(ssh={"config_file": sshd.config_file}, slurm=[{"name": "rig", "users": ["*"]}])
    write_program(world.folder / "old/squeue", NO_JSON)
    job = slurm.submit("paused", "-w", "gpu1", "--gres=gpu:4")
    slurm.until_running(1)
    before = scan(daemons, **slurm.environment)[1][job]
    slurm.run(*pause, job)
    slurm.until_running(0)
    for form in ("new", "old"):
        error, jobs = scan(daemons, **slurm.environment, PATH=f"{world.folder}/{form}:/usr/bin:/bin")
        assert (error, jobs[job]["id"], jobs[job]["gpu_count"], jobs[job]["state"]) == (
            None,
            before["id"],
            4,
            "idle",
        )
        assert jobs[job]["place"].endswith("on gpu1, suspended")
    assert "paused: suspended" in daemons.command("scan", **slurm.environment).stdout
    assert [(each["name"], each["gpus"]) for each in capacity(daemons, slurm)[1]["holders"]] == [
        ("paused", 4)
    ]
    slurm.run("scontrol", "resume", job)
    slurm.run("scancel", "--signal=CONT", job)
    slurm.until_running(1)
    after = scan(daemons, **slurm.environment)[1][job]
    assert [after[key] for key in ("id", "place", "labels")] == [
        before[key] for key in ("id", "place", "labels")
    ]


def test_a_job_waits_whatever_slurm_calls_the_shortage(world, daemons, sshd, slurm):
    sshd.add("gpu1", 90, 90, 90, 90)
    sshd.add("gpu2", 90, 90, 90, 90)
    sshd.start()
    world.configure(ssh={"config_file": sshd.config_file}, slurm=[{"name": "rig"}])
    slurm.submit("full", "-N2", "--gpus-per-node=4")
    slurm.until_running(1)
    slurm.run("scontrol", "update", "nodename=gpu2", "state=drain", "reason=test")
    job = slurm.submit("wide", "-N2", "--gpus-per-node=2")
    until(lambda: "Node" in slurm.run("squeue", "-h", "-j", job, "-o", "%r"))
    assert capacity(daemons, slurm)[1]["waiting"] == 4


def test_srun_sees_decoding_on_old_and_new_drivers_and_warns_of_others_jobs(world, daemons, sshd, slurm):
    login = sshd.add("login", environment=slurm.environment)
    Machine(login.folder / "gpu1").set(0, cells={"utilization.decoder": 85})
    Machine(login.folder / "gpu2").set(0, cells=NO_ENGINES)
    login.instead("MACHINE=$MACHINE/$SLURMD_NODENAME\n" + OLD_DRIVER)
    sshd.start()
    for node in ("gpu1", "gpu2"):
        slurm.submit(node, "-w", node, "--gres=gpu:1")
    slurm.until_running(2)
    cluster = {"name": "rig", "login": "login", "sample_via": "srun", "srun_every": "500ms", "users": ["*"]}
    world.configure(
        **QUICK | {"discover_every": "5s"}, ssh={"config_file": sshd.config_file}, slurm=[cluster]
    )
    daemons.start()
    assert [daemons.until_state(node, "busy")["gpu_util"] for node in ("gpu1", "gpu2")] == [[0], [0]]
    daemons.until(lambda: login.calls.count("--query") >= 3)
    assert any("cannot sample other users" in event["detail"] for event in daemons.events("check the lane"))
    # Only the first step on the old node was spent on finding out what it lacks.
    assert (login.folder / "gpu2/asked").read_text().count("utilization.decoder") == 1
