"""The daemon's memory and stalls on the largest clusters, with every GPU sampled through Prometheus."""

import sys
import time

from tests.bench import big_slurm
from tests.bench.big_kubernetes import Cluster, Server, metrics
from tests.support.waiting import until

COMMAND = (sys.executable, "-m", "tests.bench.heartbeat")


def longest_stall(daemon, since=0.0):
    file = daemon.config.with_name("stalls")
    lines = map(str.split, file.read_text().splitlines() if file.exists() else ())
    return max((float(seconds) for at, seconds in lines if float(at) > since), default=0.05)


def watch(rig, gpus, listings, every=60, **keys):
    """Returns the figures of a start, and of one more listing and one more sweep at least."""

    def all_read(sweep):
        return sweep.get("busy", 0) + sweep.get("idle", 0) == gpus

    with (
        Server(metrics(gpus)) as prometheus,
        rig.daemon(
            [], every, command=COMMAND, discover_every=f"{every}s", prometheus_url=prometheus.url, **keys
        ) as daemon,
    ):
        daemon.after(1, all_read)
        started, goal = time.time(), listings() + 1
        until(lambda: listings() >= goal, "another listing", 1200)
        daemon.after(1, all_read)
        peak = daemon.megabytes("VmHWM")
        first, later = longest_stall(daemon), longest_stall(daemon, started)
    return f"{peak:.0f} MB; longest stall {first:.2f} s, and {later:.2f} s after the first round"


def pose_as_slurm(rig, text):
    for name in ("squeue", "sinfo", "scontrol"):
        (program := rig.folder / "bin" / name).write_text(f"#!/bin/sh\n{text.format(name)}\n")
        program.chmod(0o755)
    return [{"name": "c", "login": "127.1.0.1", "users": ["*"], "sample_via": "prometheus"}]


def slurm(rig, show, form, gpus, every):
    tables = pose_as_slurm(rig, f'exec {sys.executable} {big_slurm.__file__} {form} {gpus} {{}} "$@"')
    (listings := rig.folder / "listings").write_text("")
    ssh = {"config_file": rig.ssh_config, "timeout": "10m"}  # Posing as Slurm takes as long as reading it.
    figures = watch(rig, gpus, lambda: listings.stat().st_size, every, slurm=tables, ssh=ssh)
    show(f"50,000 Slurm jobs as {form}, {gpus:,} with a GPU", figures)


def kubernetes(rig, show, gpus):
    cluster = Cluster(150_000, gpus, max(5000, gpus // 8))
    with Server(cluster.answer) as server:
        figures = watch(
            rig, gpus, lambda: cluster.listings, kubernetes=[cluster.table(rig.folder, server.url)]
        )
    show(f"150,000 Kubernetes pods, {gpus:,} with a GPU", figures)
