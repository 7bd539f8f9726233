"""Writes format-1/: a state that the first release's own code stored, and what that release said of it.

It runs only under an install of commit b1fe79a, whose internals it drives in virtual time:

    git worktree add ../first-release b1fe79a
    cp -r tests/released ../first-release/tests/
    cd ../first-release && make .venv/ready
    PYTHONHASHSEED=0 .venv/bin/python -m tests.released.make_format_1
    cp -r tests/released/format-1 "$OLDPWD"/tests/released/

The release's lanes, loops, sender and listener run as they do in the daemon. Only what they would read from
outside is scripted, step by step, and no connection is made. The files in live/ come from its commands, run
against the loopback fleet of stand_ins.py. Each run writes the same bytes.
"""

import contextlib
import json
import logging
import math
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import anyio
from watchdog.console.listener import Listener
from watchdog.daemon.sources import Project, Source
from watchdog.lanes.gcp.limits import ProjectLimits
from watchdog.notify.chats import Chats
from watchdog.notify.markup import as_html
from watchdog.notify.sender import Sender
from watchdog.notify.telegram import Passing, _refusal
from watchdog.notify.wording import word
from watchdog.store.ledger import Ledger
from watchdog.transport.channel import Unreachable

from tests.released import stand_ins
from tests.released.support import COMMANDS, FORMAT_1, GUARD, NOW, RELEASE, ROOT, command_at, install
from tests.support.daemon import Daemons
from watchdog import clock, logs
from watchdog.config.load import load
from watchdog.daemon import state_alerts
from watchdog.daemon.app import Daemon
from watchdog.daemon.digest import send_digests
from watchdog.daemon.health import Health
from watchdog.daemon.watch import Watch
from watchdog.demo.world import World
from watchdog.errors import WatchdogError
from watchdog.lanes.gcp.bucket import Bucket
from watchdog.lanes.gcp.guest import Guest
from watchdog.lanes.gcp.lane import GcpLane
from watchdog.lanes.hosts import HostLane
from watchdog.lanes.htcondor import ads
from watchdog.lanes.htcondor.lane import HtcondorLane
from watchdog.lanes.kubernetes import lane as kubernetes
from watchdog.lanes.runpod.details import Detail, run_of
from watchdog.lanes.runpod.lane import RunpodLane
from watchdog.lanes.slurm.job import Job, Listing
from watchdog.lanes.slurm.lane import SlurmLane
from watchdog.model import Barrier, Cluster, Evidence, Gpu, Kind, Moment, Node, Sample, Waiting
from watchdog.notify import parcels
from watchdog.store.database import Database
from watchdog.store.outbox import MESSAGE, Outbox
from watchdog.store.pins import StoredPins
from watchdog.store.snoozes import Snoozes

STEP = 600
LAST = 20
START = NOW - 120 - LAST * STEP
# The day before, on an earlier boot, the daemon ran for a few steps under this config.
EVE = -100
EARLIER_CONFIG = """
state_dir = "state"
sample_every = "10m"
discover_every = "10m"
slurm = [{ name = "retired", login = "retired.invalid" }]
host = [{ name = "old-box", address = "old.invalid" }]
"""
STATE_FILE = Path("/var/lib/gpu-watchdog/state.db")
HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
RUNS = "gs://results/runs"

step = EVE


def at(number):
    return START + number * STEP


def iso(number):
    return datetime.fromtimestamp(at(number), UTC).isoformat()


def during(first, last=LAST):
    return first <= step <= last


def returning(function):
    async def call(*arguments, **keywords):
        return function(*arguments, **keywords)

    return call


# What the providers list.


def instances():
    def vm(number, name, kind, status="RUNNING", *, started=-6, run=False, zone="us-central1-a", **more):
        nic = {
            "name": "nic0",
            "networkIP": f"10.0.0.{number}",
            "accessConfigs": [{"natIP": f"192.0.2.{number}"}],
        }
        items = [{"key": "benchmark-run-prefix", "value": f"{RUNS}/{name}"}] * run
        row = {"id": str(1000 + number), "name": name, "status": status, "machineType": kind}
        more |= {"lastStartTimestamp": iso(started), "networkInterfaces": [nic], "metadata": {"items": items}}
        return zone, row | more

    spot, cpu, l4 = {"provisioningModel": "SPOT"}, "e2-standard-8", "g2-standard-4"
    limit = {"terminationTime": iso(126)}
    rows = [
        vm(1, "train-7", "a3-highgpu-8g", labels={"owner": "research"}, scheduling=limit),
        vm(2, "eval-2", l4, started=0, scheduling=spot),
        during(0, 7) and vm(3, "boot-1", l4, "STAGING" if step < 6 else "RUNNING", started=6),
        vm(4, "done-1", l4, run=True),
        during(13) and vm(5, "phase-1", l4, started=13),
        during(0, 5) and vm(6, "cpu-1", cpu, run=True),
        during(9, 13) and vm(7, "kept-1", l4, started=9, run=True),
        during(0, 4) and vm(8, "stuck-1", l4, "STOPPING", run=True),
        during(17) and vm(9, "stuck-2", l4, "STOPPING"),
        during(0, 1) and vm(10, "failed-1", cpu, run=True),
        vm(11, "spot-1", cpu, "TERMINATED" if step else "RUNNING", run=True, scheduling=spot | {"terminationTime": iso(1)}),
        during(0, 6) and vm(12, "closed-1", cpu, run=True),
        during(16) and vm(13, "closed-2", cpu, started=16, run=True),
        during(15, 16) and vm(14, "far-1", l4, zone="europe-west4-a"),
        vm(15, "off-1", l4, "TERMINATED"),
    ]  # fmt: skip
    return list(filter(None, rows)), {"europe-west4-a": "europe-west4-a is unreachable."} if during(
        17
    ) else {}


def guests(runs):
    phases = {"1001": "upload", "1002": "eval", "1005": "done", "1014": "tokenize"}
    return {run: Guest(phases.get(vm, ""), (HOST_KEY,) * (vm == "1001")) for run, (_, vm) in runs.items()}


def compute_one(path, *_, **__):
    if not path:
        return {"quotas": [{"metric": "GPUS_ALL_REGIONS", "limit": 12, "usage": 12 if during(16) else 10}]}
    name = path.rpartition("/")[2]
    cpus, card, count = {
        "a3-highgpu-8g": (208, "nvidia-h100-80gb", 8),
        "g2-standard-4": (4, "nvidia-l4", 1),
    }.get(name, (8, "", 0))
    cards = [{"guestAcceleratorType": card, "guestAcceleratorCount": count}] * bool(count)
    return {"name": name, "guestCpus": cpus, "accelerators": cards}


def compute_all(_):
    return [
        {"name": "us-central1", "quotas": [{"metric": "NVIDIA_L4_GPUS", "limit": 4, "usage": 4 - during(5)}]}
    ]


class ScriptedBucket(Bucket):
    # For each run: the step at which its files appear, and their names.
    FILES = (
        ("done-1", 11, ("DONE", "results/")),
        ("cpu-1", 1, ("exit_code.txt",)),
        ("kept-1", 10, ("DONE",)),
        ("stuck-1", 0, ("DONE", "results/")),
        ("failed-1", 2, ("FAILED", "exit_code.txt", "vm.log", "results/")),
        ("spot-1", -12, ("DONE",)),
        ("closed-1", 6, ("FAILED",)),
    )

    async def _list(self, prefix):
        if prefix.endswith("closed-2") or (prefix.endswith("closed-1") and step < 5):
            raise WatchdogError("Google answered 403 for gs://results. It needs roles/storage.objectViewer.")
        there = {
            name: at(when)
            for run, when, names in self.FILES
            for name in names
            if prefix.endswith(run) and when <= step
        }
        return there, {"results"} if "results/" in there else set()

    async def _tail(self, prefix, name, size):
        log = "export HF_TOKEN=not-a-real-one\n<module> torch.OutOfMemoryError: CUDA out of memory\n"
        return {"exit_code.txt": "0" if prefix.endswith("cpu-1") else "3", "vm.log": log}.get(name, "")


def pods(account):
    def pod(number, name, gpus, started, **more):
        ssh = {"direct": {"host": "198.51.100.7", "port": 10000 + number}}
        row = {"id": f"pod{number}", "name": name, "status": "RUNNING", "cost": 3.99 * gpus, "ssh": ssh}
        card = {"id": "NVIDIA H200", "count": gpus}
        return row | {"gpu": card, "dataCenterId": "EU-RO-1", "startedAt": iso(started)} | more

    if account == "team":
        if during(2, 3) or during(18):
            raise WatchdogError("RunPod answered 401. Check the API key.")
        return [pod(5, "team-pod", 1, -6)] * during(17)
    rows = [
        pod(1, "pod-api", 1, -6, ssh={}, runtime={"gpus": [{"util": 0}]}),
        during(8) and pod(2, "pod-ssh", 2, 8),
        during(4, 18) and pod(3, "pod-loop", 1, step - step % 2),
        pod(4, "parked", 1, -300, status="EXITED", mounts={"persistent": {"size": 500}}),
    ]
    return list(filter(None, rows))


def jobs(cluster):
    def job(number, name, user, nodes, *gres, started=-6, label=None, **more):
        return Job(
            str(number), label or str(number), name, user, at(started), nodes, gres, partition="gpu", **more
        )

    one, two = "gpu:a100:1(IDX:0)", "gpu:a100:2(IDX:0-1)"
    if cluster == "retired":
        if during(EVE + 4):
            raise WatchdogError(
                'squeue said "slurm_load_jobs error" (exit 1). The Slurm controller may be down.'
            )
        return Listing([job(1, "old-job", "ml", "r1", one, started=EVE - 6)])
    if cluster == "campus":
        if during(4, 5) or during(19):
            why = "the login to campus.invalid has expired. Log in again with ssh."
            raise Unreachable(why, Barrier("expired", "campus.invalid"))
        return Listing([job(7, "steps", "ml", "c1", "gpu:2(IDX:0-1)", deadline=at(40))] * during(14))
    if cluster == "edge":
        if during(6, 7) or during(18):
            raise Unreachable("edge.invalid did not answer in 45 s.", Barrier("gateway", "edge.invalid"))
        return Listing([job(8, "lopsided", "ml", "e1", "gpu:a100:4(IDX:0-3)")] * during(0, 8))
    rows = [
        job(101, "wide", "ml", "n[1-6]", *[two] * 6, account="lab", folder="/home/ml", deadline=at(140)),
        (during(0, 4) or during(15)) and job(102 + 100 * during(15), "notebook", "vision", "n7", two),
        during(17) and job(103, "adopted", "ml", "n8", one, comment="watchdog-idle-ok=90m"),
        during(12) and job(104, "tiny", "ml", "dgx", one),
        during(0, 9) and job(105, "spinner", "ml", "n9", one),
        during(0, 5) and job(106, "stall", "ml", "n10", two),
        during(1, 7) and job(107, "uploader", "ml", "n11", two),
        during(5, 11) and job(108, "blip", "ml", "n12", one),
        during(5, 9) and job(109, "requeued", "ml", "n13", one, started=-6 if step < 9 else 9),
        during(10, 11) and job(110, "claimer", "ml", "box", two),
        *(during(7, 10) and job(120 + n, "sweep", "ml", f"s{n}", one, label=f"120_{n}") for n in range(6)),
    ]
    return Listing(list(filter(None, rows)), {"999": "job 999 could not be read."} if during(12, 13) else {})


def queue(cluster):
    waiting = [Waiting("big-train", "speech", 2, at(-3), per_node=2)] * (during(0, 4) or during(15))
    return Cluster((Node("n7", 2, 2, True, "a100"),), tuple(waiting)) if cluster == "hpc" else Cluster()


def kubernetes_rows(_, path, *__):
    def pod(name, namespace, restarts=0, started=-6):
        container = {"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
        statuses = [{"name": "main", "restartCount": restarts}]
        owners = [{"kind": "Job", "name": name, "controller": True}]
        return {
            "metadata": {
                "name": name,
                "namespace": namespace,
                "uid": f"uid-{name}",
                "ownerReferences": owners,
            },
            "spec": {"nodeName": "k1", "containers": [container]},
            "status": {"phase": "Running", "startTime": iso(started), "containerStatuses": statuses},
        }

    if path.endswith("nodes"):
        about = {"name": "k1", "uid": "uid-k1", "labels": {"nvidia.com/gpu.product": "NVIDIA-L40S"}}
        status = {"allocatable": {"nvidia.com/gpu": "8"}, "conditions": [{"type": "Ready", "status": "True"}]}
        return [{"metadata": about, "spec": {}, "status": status}]
    rows = [
        during(0, 1) and pod("old-ci", "ci-1", started=-40),
        during(17) and pod("leaky", "ci-2", started=-40),
        during(14) and pod("crasher", "apps", min(step - 14, 2)),
        during(0, 5) and pod("mender", "apps", min(step, 2)),
        during(2, 5) and pod("blinker", "apps", min(step - 2, 2)),
        during(0, 9) and pod("settler", "apps", min(step, 2)),
    ]
    return list(filter(None, rows))


def condor_ads(program):
    def slot(machine, number, gpus, job=None, born=-60):
        claim = {"GlobalJobId": f"submit#{job}.0#1", "RemoteUser": "ml@pool", "JobStart": int(at(-6))}
        return {
            "Name": f"slot{number}@{machine}",
            "Machine": machine,
            "SlotType": "Static",
            "State": "Claimed" if job else "Unclaimed",
            "AssignedGPUs": gpus,
            "DetectedGPUs": gpus,
            "TotalGPUs": 1,
            "DaemonStartTime": int(at(born)),
        } | (claim if job else {})

    if program == "condor_q":
        return ads.parse(
            json.dumps([{"GlobalJobId": "submit#51.0#1", "JobBatchName": "render", "Owner": "ml"}])
        )
    rows = [
        slot("w1", 1, "GPU-1a2b3c4d", 51 * during(16)),
        slot("w2", 1, "CUDA0", born=min(step, 2)),
        slot("w3", 1, "CUDA0", born=max(step, 17)),
        during(12, 13) and slot("w4", 1, "CUDA0", 52),
        *(during(17) and slot("w5", n, "GPU-5e6f7a8b", 52 + n) for n in (1, 2)),
    ]
    return ads.parse(json.dumps(list(filter(None, rows))))


# What the probes read.

QUIET = {"cores_busy": 0.1, "cores": 32}
EVIDENCE = {
    "train-7": Evidence(
        cores_busy=1.0, cores=208, sent=4.1e8, received=2e6, gpu_mib=491520, process="python3"
    ),
    "notebook": Evidence(**QUIET, gpu_mib=900, process="ipykernel", people=1),
    "requeued": Evidence(**QUIET, gpu_mib=0),
    "120_0": Evidence(disk=2e8, gpu_mib=40960),
    "120_1": Evidence(received=1.2e9),
    "120_2": Evidence(cores_busy=12, cores=32, gpu_mib=40960),
    "120_3": Evidence(cores_busy=1, cores=32, gpu_mib=0),
    "120_4": Evidence(cores_busy=30, gpu_mib=0),
    "120_5": Evidence(**QUIET, gpu_mib=0, people=2),
}
SPIN = "spin"


def sample_of(workload):
    name = workload.name

    def read(*utilisation, machine=workload.lineage, first=0, nodes=None, **more):
        gpus = tuple(
            Gpu(
                f"GPU-{machine}-{n}",
                n % 2 if nodes else n,
                100 if util == SPIN else util,
                "NVIDIA H100 80GB HBM3",
                mem_mib=40960,
                mem_util=0 if util == SPIN else util // 2,
                power_w=120 if util == SPIN else 70 + 5 * util,
                power_limit_w=700,
                node=nodes and nodes[n // 2],
            )
            for n, util in enumerate(utilisation, first)
        )
        evidence = EVIDENCE.get(name) or EVIDENCE.get(workload.provider_id)
        return Sample(gpus, boot="boot-1", interval=STEP, evidence=evidence, **more)

    def failed(problem, barrier=None, **more):
        return Sample(problem=problem, barrier=barrier, interval=STEP, **more)

    if workload.obstacle:
        return failed(workload.obstacle, workload.barrier)
    match name:
        case "eval-2":
            return read(0 if during(0, 3) or during(18, 19) else 90)
        case "done-1":
            return read(0 if during(11) else 90)
        case "pod-ssh":
            return read(*[SPIN if during(10) else 95] * 2)
        case "wide":
            return read(*[95, 0] * 6, nodes=[f"n{n}" for n in range(1, 7)], logged_phase="train")
        case "adopted":
            return failed("SSH logins land in job 98, and may see only its GPUs.", Barrier("adopted"))
        case "tiny":
            return read(SPIN, machine="dgx")
        case "dgx":
            return read(SPIN, 0 if during(15) else 90, machine="dgx", logged_phase="preprocess")
        case "spinner":
            return read(SPIN if during(4, 7) else 0)
        case "stall":
            return read(*((SPIN, 0) if during(0, 3) else (90, 90)))
        case "lopsided":
            return read(90, *[0 if during(0, 5) else 90] * 3)
        case "blip" if during(5, 7):
            return failed("n12 refused the connection.")
        case "blip" if during(8, 9):
            return read(90, lost="Unable to determine the device handle for GPU0: Unknown Error")
        case "claimer":
            return read(90, 90, machine="box")
        case "uploader":
            return read(0, 0, logged_phase="upload")
        case "R&D <box>" if during(12, 13):
            return read(90, machine="box")
        case "R&D <box>" if during(14):
            return read(*[0 if during(16) else 90] * 2, machine="box", logged_phase="scoring")
        case "R&D <box>":
            return read(0, 0, machine="box")
        case "dark":
            return failed("dark.invalid did not answer in 45 s.")
        case "flaky" if during(0, 5):
            return read(90, 0)
        case "flaky" if during(6, 6):
            return read(90, 0, 90)
        case "flaky":
            *well, last = read(0, 0, 0).gpus
            return replace(read(), gpus=(*well, replace(last, util=None, fault="requires reset")))
        case "inner" if during(1, 2) or during(18):
            return failed(
                "via bastion.invalid: it did not answer in 45 s.", Barrier("gateway", "bastion.invalid")
            )
        case "steps":
            return replace(read(0, 0, logged_phase="scoring"), or_gpus=read(0, 1, first=2).gpus)
        case "mender":
            return read(90 if during(4) else 0, patchy=True)
        case "blinker":
            return failed("Prometheus has no figures for it.", patchy=True)
        case "leaky":
            return replace(read(0), gpus=(Gpu("MIG-1", 0, None, mem_mib=20, mig=True, processes=0),))
        case "inner" | "blip" | "kept-1" | "boot-1" | "team-pod" | "old-ci" | "52.0":
            return read(90)
    return read(*[0] * (workload.gpu_count or 1))


class ScriptedSampler:
    async def sweep(self, workloads, judge):
        for workload in workloads:
            if not workload.sampled_by:
                judge(workload, sample_of(workload))


def sources_of(config):
    def source(table):
        ssh, pool = config.ssh_for(table), SimpleNamespace(is_connected=lambda _: False)
        made, prometheus = partial(Source, table.lane, table.title, table=table), config.prometheus_key(table)
        if table.lane == "gcp":
            compute = SimpleNamespace(
                instances=returning(instances), one=returning(compute_one), all=returning(compute_all)
            )
            lane = GcpLane(table, ssh, compute, SimpleNamespace(remark=None))
            lane._guests = SimpleNamespace(read=returning(guests), remark=None)
            return made(
                lane, project=Project(table, lane, ScriptedBucket(None, table), ProjectLimits(compute))
            )
        if table.lane == "runpod":
            lane, details = RunpodLane(table, ssh, None, None, STEP), {}
            read = returning(
                lambda found: details.update({run_of(p): Detail(p.ssh.direct, 0, fresh=p) for p in found})
            )
            lane._api = SimpleNamespace(pods=returning(partial(pods, table.name)))
            lane._details = SimpleNamespace(read=read, of=details, spacing=0)
            return made(lane)
        if table.lane == "slurm":
            lane = SlurmLane(table, ssh, pool, prometheus, 0)
            lane._queue_every = 0
            lane._client = SimpleNamespace(
                jobs=returning(partial(jobs, table.name)),
                queue=returning(lambda **_: queue(table.name)),
                addresses=returning(lambda: {"n7": "10.1.0.7"}),
            )
            return made(lane, login=lane.login)
        if table.lane == "htcondor":
            lane = HtcondorLane(table, ssh, pool, prometheus)
            lane._ask = returning(condor_ads)
            return made(lane, login=lane.login)
        lane = kubernetes.KubernetesLane(table, returning(object), prometheus)
        lane._read_slices = returning(lambda _: None)
        return made(lane)

    hosts = Source(
        "host", "hosts", HostLane(config), hosts={host.name: host for host in config.settings.host}
    )
    return [*(source(table) for table in config.settings.lanes if table.lane != "host"), hosts]


# Telegram, and the people in its chats.


class ScriptedTelegram:
    clock_ahead = 0

    def __init__(self):
        self.last_id, self.last_update, self.updates = 500, 7000, []

    def press(self, message, button, user):
        self.last_update += 1
        stub = {"message_id": message.telegram_id, "chat": {"id": message.sent_to}}
        press = {
            "id": "1",
            "from": {"id": user, "first_name": f"User {user}"},
            "message": stub,
            "data": button,
        }
        self.updates.append({"update_id": self.last_update, "callback_query": press})

    async def call(self, method, fields, seconds=0, *, photo=None):
        chat = fields.get("chat_id")
        if method == "getMe":
            return {"id": 123456789, "username": "watchdog_bot"}
        if method == "getUpdates":
            updates, self.updates = self.updates, []
            if updates:
                return updates
            raise _refusal(409, {"description": "Conflict: terminated by other getUpdates request"})
        if chat == -200:
            moved = {"migrate_to_chat_id": -1000000000200}
            raise _refusal(400, {"description": "Bad Request: group chat was upgraded", "parameters": moved})
        if chat == -1000000000200 and during(2, 5):
            raise Passing("Telegram could not be reached: no answer.")
        if chat == "@speech_alerts" and during(19):
            raise _refusal(403, {"description": "Forbidden: bot was kicked from the channel chat"})
        if chat == 4242 and during(12, 13):
            raise _refusal(502, {"description": "Bad Gateway"})
        if "old-ci" in fields.get("text", ""):
            raise _refusal(400, {"description": "Bad Request: text must be encoded in UTF-8"})
        self.last_id += method == "sendMessage"
        return {"message_id": fields.get("message_id", self.last_id)}


async def stored_messages(database):
    return [
        MESSAGE.validate_json(text)
        for (text,) in await database.rows("SELECT message FROM outbox ORDER BY id")
    ]


async def answer(telegram, database):
    async def press(name, button, user):
        sent = [
            m for m in await stored_messages(database) if m.status == "sent" and m.alert.workload.name == name
        ]
        telegram.press(sent[-1], button, user)

    presses = {
        4: [("R&D <box>", "on-it", 7)],
        10: [("sweep", "on-it", 7), ("sweep", "snooze:1", 8)],
        14: [("train-7", "snooze:8", 8), ("done-1", "on-it", 7)],
        17: [("wide", "on-it", 8)],
    }
    for each in presses.get(step, ()):
        await press(*each)
    for lineage, seconds in {4: [("runpod:pod1", 1500)], 19: [("host:dark", 86400)]}.get(step, ()):
        await Snoozes(database).snooze([lineage], seconds, "ops", at(step))


# Virtual time.


class Asleep(BaseException):
    """Ends a call that would go on after a wait."""


class Loops:
    """Lets each of the daemon's endless loops go round once for each step."""

    def __init__(self, tasks):
        self._tasks, self._gates, self._asleep = tasks, {}, anyio.Event()

    async def sleep(self, seconds):
        name = anyio.get_current_task().name
        if name not in self._gates:
            raise Asleep
        self._gates[name] = anyio.Event()
        self._asleep.set()
        await self._gates[name].wait()

    async def turn(self, name, loop):
        self._asleep = anyio.Event()
        if name in self._gates:
            self._gates[name].set()
        else:
            self._gates[name] = None
            self._tasks.start_soon(loop, name=name)
        await self._asleep.wait()


async def run_under(daemon, config, steps):
    global step
    step = steps[0]
    core, ledger, outbox, telegram = daemon._core, daemon._ledger, daemon._outbox, ScriptedTelegram()
    daemon._config, sources = config, sources_of(config)
    core.fleet.configure(config.rules, {source.key for source in sources}, clock.now())
    watch, sender = Watch(config, sources, core), None
    if config.settings.telegram:
        ready = returning(lambda _: None)
        chats = Chats(telegram, SimpleNamespace(ready=ready, take_turn=ready, pause=lambda *_: None), ledger)
        sender = Sender(outbox, chats, config, lambda *_: None, core.fleet.is_silenced)
        listener = Listener(config, chats, None, outbox, ledger)
    health = Health(watch, core.fleet, outbox, sender, ledger)

    async def deliver():
        outbox.last_arrival = -math.inf
        for chat in (4242, -200, -200, "@speech_alerts"):
            # The last step's alerts for the default chat have not had their turn.
            if (step, chat) != (LAST, 4242):
                with contextlib.suppress(Asleep):
                    await sender._serve(chat)

    async with anyio.create_task_group() as tasks:
        loops = Loops(tasks)
        anyio.sleep = loops.sleep
        for number in steps:
            step = number
            await ledger.database.rows(f"PRAGMA query_only = {int(during(1, 2))}")
            for source in sources:
                await loops.turn(source.key, partial(watch.discover, source))
            await watch._sweep()
            await ledger.commit()
            await loops.turn("saving", partial(daemon._saving.watch, STEP))
            if sender:
                await loops.turn("digest", partial(send_digests, config, core, watch, daemon._raise))
                await ledger.commit()
                await deliver()
                await answer(telegram, ledger.database)
                with contextlib.suppress(Asleep):
                    await listener.run()
            await loops.turn("health", health.report)
            await ledger.commit()
        tasks.cancel_scope.cancel()
    core.history.flush()
    core.history.prune(clock.now(), config.settings.keep_samples, config.settings.keep_totals)
    await ledger.commit()


async def live(folder):
    """Returns every message of the outbox."""
    shutil.copy(FORMAT_1 / "config.toml", folder)
    (folder / "earlier.toml").write_text(EARLIER_CONFIG)
    earlier, config = load(folder / "earlier.toml"), load(folder / "config.toml")
    database = await Database.open(folder / "state")
    database.path = STATE_FILE  # Errors name it.
    ledger = Ledger(database)
    daemon = Daemon(earlier, ledger, await Outbox.load(ledger))
    daemon._core = replace(daemon._core, sampler=ScriptedSampler())
    daemon._raise(state_alerts.set_aside(f"{STATE_FILE}.corrupt"))
    await run_under(daemon, earlier, range(EVE, EVE + 6))
    await run_under(daemon, config, range(LAST + 1))
    for identity, name in (
        ("gcp:1002", "eval-2"),
        (f"runpod:pod2:{int(at(8))}", "pod-ssh"),
        ("dark.invalid:2200", "dark"),
        ("login.invalid:2222>n7:22", "n7"),
    ):
        await StoredPins(database).set_pin(identity, name, f"{HOST_KEY}\n")
    messages = await stored_messages(database)
    await database.aclose()
    return messages


# The files.


def dump(path):
    """One row a line, and one INSERT for each table."""
    with contextlib.closing(sqlite3.connect(path)) as connection:
        lines = ["PRAGMA user_version = 1;", "BEGIN;"]
        for kind, name, sql in connection.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL"
        ):
            lines.append(f"{sql};")
            if kind == "table":
                cells = (f"quote({column[1]})" for column in connection.execute(f"PRAGMA table_info({name})"))
                rows = connection.execute(f"SELECT {', '.join(cells)} FROM {name}").fetchall()
                assert rows, f"{name} is empty"
                lines += f"INSERT INTO {name} VALUES", ",\n".join(f"({','.join(row)})" for row in rows) + ";"
    return "\n".join([*lines, "COMMIT;", ""])


def batches(messages):
    """Every list that was sent, every message that was late or answered, and a list of each kind."""
    found, as_sent, alike = [], {}, {}
    for message in messages:
        alike.setdefault((message.alert.kind, message.alert.loud), []).append(message)
        if message.sent_with or message.answers or (message.status == "sent" and message.held_up):
            as_sent.setdefault((message.sent_to, message.telegram_id, message.settled), []).append(message)
    found += ((parcels.costliest_first(parcel), parcel[0].settled) for parcel in as_sent.values())
    for parcel in alike.values():
        if len(parcel) > 1:
            found.append((parcels.costliest_first(parcel), max(message.alert.time for message in parcel)))
    # No kind has enough alerts to overflow a message, so this list has each three times.
    found.append((alike[Kind.RESOLVED, False] * 3, NOW))
    return [
        {
            "ids": [message.id for message in parcel],
            "sent": sent,
            "html": as_html(parcels.text_of(parcel, sent)),
        }
        for parcel, sent in found
    ]


def write(name, text):
    (FORMAT_1 / name).parent.mkdir(exist_ok=True)
    (FORMAT_1 / name).write_text(text, encoding="utf-8")


def write_json(name, value):
    write(name, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def main():
    if subprocess.run(["git", "-C", ROOT, "diff", "--quiet", RELEASE, "--", "watchdog"]).returncode:
        raise SystemExit(f"This is not the code of {RELEASE}. The top of this script says how to run it.")
    if os.environ.get("PYTHONHASHSEED") != "0":
        raise SystemExit("Set PYTHONHASHSEED=0, so that alerts of one moment keep their order.")
    os.environ["PYTHONPATH"] = GUARD
    with tempfile.TemporaryDirectory() as folder, World(Path(folder)) as world:
        stand_ins.set_up(world)
        for name in stand_ins.COMMANDS:
            write_json(f"live/{name}.json", stand_ins.outcome(Daemons(world), name))
    logs.configure("console", logging.ERROR)
    clock.now = lambda: Moment(
        at(step), 1000.0 + STEP * (step - EVE * (step < 0)), "eve" if step < 0 else "day"
    )
    time.time = lambda: at(step)
    kubernetes.list_all = returning(kubernetes_rows)
    with tempfile.TemporaryDirectory() as folder:
        messages = anyio.run(live, Path(folder))
        write("state.sql", dump(Path(folder) / "state" / "state.db"))
    assert {message.alert.kind for message in messages} == set(Kind)
    assert {message.status for message in messages} == {"pending", "sent", "logged", "dropped", "superseded"}
    write_json(
        "messages.json",
        {
            m.id: {"kind": m.alert.kind, "loud": m.alert.loud, "html": as_html(word(m.alert))}
            for m in messages
        },
    )
    write_json("batches.json", batches(messages))
    with tempfile.TemporaryDirectory() as folder:
        install(Path(folder))
        for name, arguments in COMMANDS.items():
            done = command_at(Path(folder), *arguments)
            assert (done.returncode, done.stderr) == (0, ""), done
            write(f"commands/{name}", done.stdout)


if __name__ == "__main__":
    main()
