import json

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
