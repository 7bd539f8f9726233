"""A fleet with fixed ids and times, for the commands that look at a fleet and not at the state."""

import json
import re

from tests.released.support import NOW
from watchdog.demo import gcp, runpod
from watchdog.demo.machine import slurm_job, write_program, write_whole

RUNS = "gs://results/runs"
STARTED = NOW - 3600
# Some answers depend on whether a time limit has passed. This one is in 2100.
DEADLINE = 4102444800
_ZONE = ("--zone", "us-central1-a")
# The arguments that gave each file in format-1/live.
COMMANDS = {
    "scan": ("scan",),
    "scan-host": ("scan", "lab"),
    "capacity": ("capacity",),
    "capacity-need": ("capacity", "--need", "16"),
    "quota": ("quota",),
    "quota-fits": ("quota", "--machine-type", "a2-highgpu-2g", *_ZONE),
    "quota-full": ("quota", "--machine-type", "g2-standard-4", *_ZONE),
    "quota-no-such-type": ("quota", "--machine-type", "g2-standard-6", *_ZONE),
    "triage-running": ("triage", "train-7"),
    "triage-lingering": ("triage", "done-1"),
    "triage-failed": ("triage", f"{RUNS}/failed-1"),
    "triage-vanished": ("triage", "spot-1"),
    "triage-unknown": ("triage", f"{RUNS}/typo"),
}
_LINGERED = re.compile(r"running \d+ d( \d+ h)? later, which has cost about \$[\d,]+")
# The caller chooses the separator, and gives it after each name in --Format.
_TABLE = """#!/bin/sh
for each; do
    case $each in --Format=*) exec sed "s/|/${each##*:}/g" "$MACHINE/${0##*/}.txt" ;; esac
done
cat "$MACHINE/${0##*/}.json" 2>/dev/null || true
"""


def set_up(world):
    _set_up_gcp(world)
    _set_up_slurm(world)
    for name, port, more in (
        ("notebook", world.network.add("notebook", 0, model="NVIDIA H200").port, {}),
        ("no-ssh", None, {"runtime": {"gpus": [{"util": 55}], "ports": []}}),
    ):
        world.runpod.add_pod(name, port, id=f"id-{name}", startedAt=runpod.timestamp(STARTED), **more)
    world.network.add("lab", 95, 0)
    world.network.add("stuck", 100).machine.set(100, cells={"utilization.memory": 0, "power.draw": 120})
    world.configure(
        gcp=[world.gcp_table()],
        runpod=[world.runpod_table()],
        slurm=[{"name": "campus", "login": "login", "users": ["*"], "usd_per_gpu_hour": 2}],
        host=[{"name": "lab", "owner": "vision", "labels": {"room": "2"}}, {"name": "stuck"}],
        rule=[
            {"match": {"owner": "vision"}, "usd_per_hour": 3},
            {"match": {"name": "no-ssh"}, "ignore": True},
        ],
    )


def _set_up_gcp(world):
    def vm(number, name, machine_type, **more):
        items = [{"key": "benchmark-run-prefix", "value": f"{RUNS}/{name}"}]
        fixed = {
            "id": str(number),
            "lastStartTimestamp": gcp.timestamp(STARTED),
            "metadata": {"items": items},
        }
        world.gcp.add_vm(name, name, machine_type, **fixed, **more)

    world.network.add("train-7", *[0] * 8)
    world.network.add("done-1", 90, model="NVIDIA L4")
    limit = {"terminationTime": gcp.timestamp(DEADLINE)}
    vm(1, "train-7", "a3-highgpu-8g", labels={"owner": "research"}, scheduling=limit)
    vm(2, "done-1", "g2-standard-4")
    vm(3, "going", "g2-standard-8", status="STOPPING")
    vm(4, "spot-1", "n1-standard-8", status="TERMINATED", scheduling={"provisioningModel": "SPOT"})
    world.gcp.attributes["train-7"]["eps/phase"] = "upload"
    for path, text in {
        "train-7/job.json": "",
        "done-1/DONE": "",
        "done-1/results/a.json": "",
        "failed-1/FAILED": "",
        "failed-1/exit_code.txt": "3\n",
        "failed-1/vm.log": "step 1\nModuleNotFoundError: No module named 'cv2'\n",
        "spot-1/vm.log": "step 1\n",
    }.items():
        world.gcp.objects[f"{RUNS.removeprefix('gs://')}/{path}"] = text.encode(), NOW
    world.gcp.machine_types.remove("g4-standard-48")  # The release was recorded without it.
    world.gcp.quotas["global"] = {"GPUS_ALL_REGIONS": (10, 32), "CPUS_ALL_REGIONS": (220, 512)}
    world.gcp.quotas["us-central1"] = {
        "NVIDIA_L4_GPUS": (2, 2),
        "NVIDIA_A100_GPUS": (0, 8),
        "A2_CPUS": (0, 96),
    }


def _set_up_slurm(world):
    def job(number, name, cards, **more):
        start, end = ({"set": True, "infinite": False, "number": int(at)} for at in (STARTED, DEADLINE))
        return slurm_job(
            number, name, "node01", f"gpu:h100:2(IDX:{cards})", start_time=start, end_time=end, **more
        )

    world.network.add("node01", 0, 0, 95, 98)
    login = world.network.add("login").machine
    login.run_jobs(job(101, "ablation", "0-1"), job(102, "pretrain", "2-3", user_name="speech"))
    for name, table in {
        "squeue": f"Resources|vision|{int(STARTED)}|1|1|1|gres/gpu:4|N/A|N/A|gpu|(null)|big-train|\n",
        "sinfo": "node01|gpu*|alloc|gpu:h100:4|gpu:h100:4(IDX:0-3)|(null)|\n"
        "node02|gpu*|idle|gpu:h100:2|gpu:h100:0(IDX:N/A)|(null)|\n"
        "node03|gpu*|drain|gpu:h100:8|gpu:h100:0(IDX:N/A)|(null)|\n",
    }.items():
        write_whole(login.folder / f"{name}.txt", table)
        write_program(login.folder / "bin" / name, _TABLE)


def outcome(daemons, name):
    """The exit status and the JSON of one of `COMMANDS`, with what depends on the present masked."""
    done = daemons.command(*COMMANDS[name], "--json")
    assert done.stdout, done.stderr
    output = json.loads(_LINGERED.sub("running TIME later, which has cost about DOLLARS", done.stdout))
    if isinstance(output.get("time"), int):
        output["time"] = "now"
    return {"exit": done.returncode, "output": output}
