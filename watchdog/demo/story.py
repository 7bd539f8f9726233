"""The fleet that `gpu-watchdog demo` shows."""

import time

from watchdog.demo.gcp import timestamp
from watchdog.demo.machine import slurm_job, write_whole
from watchdog.demo.world import World

INTRODUCTION = """\
This is a SIMULATED fleet: the real daemon, real SSH and HTTP on loopback, and stand-ins for
GCP, RunPod, Slurm and Telegram. Advisories come after 3 s and escalations after 7 s or 10 s,
where the defaults are 30 min, 1 h and 2 h.
"""
# An advisory and an escalation for each of three idle workloads.
ALERTS = 6


def set_up(world: World) -> None:
    network = world.network
    network.add("127.0.1.1", *[0] * 8)
    limit = {"scheduling": {"terminationTimestamp": timestamp(time.time() + 20 * 3600 + 50)}}
    world.gcp.add_vm("train-7", "127.0.1.1", labels={"owner": "research"}, resourceStatus=limit)
    world.gcp.attributes["train-7"]["eps/phase"] = "upload"
    network.add("127.0.1.2", 97, 99, 98, 96)
    world.gcp.add_vm("finetune-3", "127.0.1.2", "a2-highgpu-4g", "europe-west4-a")
    world.gcp.attributes["finetune-3"]["eps/phase"] = "train"

    world.runpod.add_pod("notebook", network.add("notebook", 0, model="NVIDIA H200").port)
    world.runpod.add_pod("serve-llm", network.add("serve-llm", 64, 71, model="NVIDIA H200").port, gpus=2)

    node = network.add("node01", 0, 0, 95, 98).machine
    write_whole(node.folder / "slurm-101.out", "[phase=train] step 9000\n[phase=scoring] 12 of 4000\n")
    network.add("login").machine.run_jobs(
        slurm_job(
            101, "ablation", "node01", "gpu:h100:2(IDX:0-1)", current_working_directory=str(node.folder)
        ),
        slurm_job(102, "pretrain", "node01", "gpu:h100:2(IDX:2-3)"),
    )
    world.configure(
        sample_every="500ms",
        discover_every="2s",
        policy={"advisory_after": "3s", "escalation_after": "7s", "backstop_after": "10s"},
        gcp=[world.gcp_table()],
        runpod=[world.runpod_table()],
        slurm=[{"name": "campus", "login": "login", "users": ["*"]}],
    )


def resume_notebook(world: World) -> None:
    """Makes the idle notebook busy, as if someone had read the alerts."""
    world.network.servers["notebook"].machine.set(88)
