"""Input that never ends: how soon the daemon refuses it, in how much memory, and what it says."""

import itertools
import json
import time

from tests.bench import big_clusters
from tests.bench.big_kubernetes import Cluster, Server
from tests.support.standins.gcp import Gcp
from tests.support.standins.runpod import Runpod
from tests.support.waiting import until
from watchdog.demo.machine import slurm_job
from watchdog.store.reader import StateReader
from watchdog.store.schema import StoreError

ENDLESS = 10**9


def refusal(rig, **keys):
    def said():
        try:
            with StateReader(daemon.state) as reader:
                errors = [lane["error"] for lane in reader.metadata("lanes") or ()]
        except StoreError:
            errors = []
        time.sleep(0.5)
        return next((error for error in errors if error and error != "not listed yet"), None)

    command = ("/usr/bin/env", "NO_GCE_CHECK=true", *big_clusters.COMMAND)
    ssh = {"config_file": rig.ssh_config, "timeout": "5m"}
    with rig.daemon([], 60, command=command, ssh=ssh, **keys) as daemon:
        error = until(said, "a refusal", 1200)
        cpu, peak = time.clock_gettime((~daemon.process.pid << 3) | 2), daemon.megabytes("VmHWM")
    return f"{peak:.0f} MB, {cpu:.0f} s of CPU, longest stall {big_clusters.longest_stall(daemon):.2f} s: {error}"


def kubernetes(rig, *shape):
    with Server(Cluster(*shape).answer) as server:
        return refusal(rig, kubernetes=[Cluster.table(rig.folder, server.url)])


def paged(pattern, row, size):
    """Returns answers that are full pages of rows, each with an id of its own, and always name another page."""
    numbers, row = itertools.count(), json.dumps(row | {"id": "%(n)016d", "name": "train-%(n)d"})

    def answer(path, query):
        rows = ",".join(row % {"n": n} for n in itertools.islice(numbers, size))
        yield pattern % (rows, next(numbers))

    return answer


def gcp(rig):
    pattern = '{"items": {"zones/us-central1-a": {"instances": [%s]}}, "nextPageToken": "%d"}'
    with Gcp() as cloud, Server(paged(pattern, cloud.add_vm("", "127.1.0.1"), 500)) as server:
        urls = dict.fromkeys(("api_url", "oslogin_url", "storage_url"), server.url)
        urls["iap_url"] = server.url.replace("http", "ws")
        key = cloud.write_key_file(rig.folder / "gcp-key.json")
        return refusal(rig, gcp=[{"project": cloud.project, "credentials_file": key, **urls}])


def runpod(rig):
    pattern = '{"pods": [%s], "pagination": {"hasNextPage": true, "nextCursor": "%d"}}'
    with Runpod() as cloud, Server(paged(pattern, cloud.add_pod("", 22), 1000)) as server:
        (key := rig.folder / "key").write_text(cloud.key)
        return refusal(rig, runpod=[{"api_url": server.url, "api_key_file": key}])


def one_reply(rig):
    with Server(lambda *_: itertools.repeat(" " * 65536)) as server:
        return refusal(rig, kubernetes=[Cluster.table(rig.folder, server.url)])


def slurm(rig, script):
    return refusal(rig, slurm=big_clusters.pose_as_slurm(rig, script), prometheus_url="http://127.0.0.1:9")


def slurm_jobs(rig):
    (rig.folder / "job").write_text(json.dumps(slurm_job(1, "train", "n1", "gpu:1(IDX:0)")) + ",")
    return slurm(rig, f'printf \'\\173"jobs": [\'; exec yes "$(cat {rig.folder}/job)"')


def htcondor(rig):
    (program := rig.folder / "bin/condor_status").write_text("#!/bin/sh\nexec yes\n")
    program.chmod(0o755)
    return refusal(rig, htcondor=[{"name": "pool", "login": "127.1.0.1"}])


CASES = {
    "pods": lambda rig: kubernetes(rig, ENDLESS, 0, 1),
    "gpu-pods": lambda rig: kubernetes(rig, ENDLESS, ENDLESS, 1),
    "gpu-nodes": lambda rig: kubernetes(rig, 1, ENDLESS, ENDLESS),
    "gcp": gcp,
    "runpod": runpod,
    "one-reply": one_reply,
    "slurm-text": lambda rig: slurm(rig, "exec yes"),
    "slurm-jobs": slurm_jobs,
    "htcondor": htcondor,
}


def measure(rig, show, *names):
    for name in names or CASES:
        show(f"without end: {name}", CASES[name](rig))
