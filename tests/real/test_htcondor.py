import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import QUICK
from tests.support.servers import free_ports, unavailable
from tests.support.sshd import descendants
from tests.support.waiting import until
from watchdog.demo.machine import write_program

NOBODY = 65534
QUICKLY = "UPDATE NEGOTIATOR NEGOTIATOR_MIN SCHEDD SCHEDD_MIN SHADOW_QUEUE_UPDATE"
OFF = "BIND_ALL_INTERFACES ENABLE_IPV6 USE_SHARED_PORT ENABLE_KERNEL_TUNING DISCARD_SESSION_KEYRING_ON_STARTUP RunBenchmarks"
EMPTY = "LOCAL_CONFIG_FILE LOCAL_CONFIG_DIR BASE_CGROUP DOCKER SINGULARITY STARTD_DETECT_GPUS"
CONFIG = """\
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = {folder}
LOCK = {folder}/lock
RUN = {folder}/run
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = localhost
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
MAIL = /bin/true
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
NEGOTIATOR_CYCLE_DELAY = 1
NUM_CPUS = 8
use feature : PartitionableSlot
MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {folder}/gpus
DedicatedScheduler = "DedicatedScheduler@nobody@localhost"
STARTD_ATTRS = DedicatedScheduler
SECOND = $(SCHEDD)
SECOND_ARGS = -f -local-name second
SECOND.SCHEDD_NAME = second@localhost
SECOND.SCHEDD_LOG = {folder}/log/SecondLog
SECOND.SPOOL = {folder}/second
SECOND.SCHEDD_ADDRESS_FILE = {folder}/second/address
SECOND.SCHEDD_DAEMON_AD_FILE = {folder}/second/ad
MASTER_SECOND_BACKOFF_CONSTANT = 3600
"""
# With a partitionable slot, HTCondor's dedicated scheduler now and then loses a claim and never starts the job.
STATIC_SLOTS = "SLOT_TYPE_1 = cpus=1, gpus=1, memory=64, disk=1%\nSLOT_TYPE_1_PARTITIONABLE = false\nNUM_SLOTS_TYPE_1 = 3"
SECOND_SCHEDD = "DAEMON_LIST = $(DAEMON_LIST) SECOND"


@pytest.fixture
def pool(world, request):
    """A real pool of one machine with three GPUs. Its commands are on the PATH of the machine `login`."""
    root = Path(os.environ.get("CONDOR_ROOT", "/nonexistent"))
    if os.geteuid() != 0 or not (root / "usr/sbin/condor_master").exists():
        unavailable(
            "HTCondor is missing. As root, run tests/support/make-condor-root FOLDER and set CONDOR_ROOT to it."
        )
    outside = Path(tempfile.mkdtemp(dir=root / "tmp"))
    folder = f"/tmp/{outside.name}"
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    settings = [f"{name}_INTERVAL = 1" for name in QUICKLY.split()] + [
        f"{name} = false" for name in OFF.split()
    ]
    settings += [f"{name} =" for name in EMPTY.split()] + [
        f"ALLOW_{n} = 127.0.0.1" for n in ("READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR")
    ]
    (outside / "config").write_text(
        CONFIG.format(folder=folder, port=free_ports(1)[0])
        + "\n".join([*settings, getattr(request, "param", "")])
        + "\n"
    )
    (outside / "gpus").write_text('DetectedGPUs="GPU-localhost-0, GPU-localhost-1, GPU-localhost-2"\n')
    for name in ("log", "spool", "execute", "lock", "run", "second", "."):
        (outside / name).mkdir(exist_ok=True)
        os.chown(outside / name, NOBODY, NOBODY)
    inside = f"/usr/sbin/chroot --userspec={NOBODY}:{NOBODY} {root} env -i -C {folder} PATH=/usr/bin:/usr/sbin CONDOR_CONFIG={folder}/config"
    login = world.network.add("login").machine
    for name in ("condor_status", "condor_q", "condor_submit"):
        write_program(login.folder / "bin" / name, f'#!/bin/sh\nexec {inside} {name} "$@"\n')
    master = subprocess.Popen(
        [
            "unshare",
            "-mpf",
            "--kill-child",
            f"--mount-proc={root}/proc",
            "sh",
            "-c",
            f"{inside} condor_master -f; true",
        ]
    )

    def run(name, *arguments, text=""):
        return subprocess.run(
            [login.folder / "bin" / name, *arguments], input=text, capture_output=True, text=True
        )

    try:
        until(
            lambda: "slot" in run("condor_status", "-af", "Name").stdout and run("condor_q").returncode == 0
        )
        run.master = master
        yield run
    finally:
        master.kill()
        master.wait()
        shutil.rmtree(outside, ignore_errors=True)


def test_each_job_is_judged_on_its_own_gpus_and_a_dead_pool_is_no_empty_one(world, daemons, pool):
    world.network.add("localhost", 0, 0, 95)
    policy = {"advisory_after": "1s", "contention_after": "2s", "blind_after": "1s"}
    world.configure(
        **QUICK | {"discover_every": "1s"}, policy=policy, htcondor=[{"name": "pool", "login": "login"}]
    )
    empty = json.loads(daemons.command("scan", "--json").stdout)
    assert (empty["lanes"][0]["error"], empty["workloads"]) == (None, [])
    for running, (name, gpus) in zip((1, 2, 2), (("sleeper", 2), ("worker", 1), ("nightly", 2)), strict=True):
        job = f"executable=/bin/sleep\narguments=600\nbatch_name={name}\nrequest_gpus={gpus}\nrequest_memory=32\nrequest_disk=1024\nqueue\n"
        assert pool("condor_submit", text=job).returncode == 0
        until(
            lambda running=running: pool("condor_status", "-af", "Activity").stdout.count("Busy") == running
        )
    daemons.start()
    assert "sleeper: 2×H100 idle" in daemons.told("gpu-idle-advisory").text
    assert "nightly (nobody) needs 2" in daemons.told("gpu-contention").text
    assert {name: row["gpu_util"] for name, row in daemons.fleet().items()} == {
        "sleeper": [0, 0],
        "worker": [95],
    }
    [cluster] = json.loads(daemons.command("capacity", "--json").stdout)["clusters"]
    assert [cluster[key] for key in ("total", "allocated", "idle", "free", "waiting")] == [3, 3, 2, 0, 2]
    pool.master.kill()
    assert "pool may be down" in daemons.told("lane-blind").text
    assert len(daemons.fleet()) == 2


SLEEP = "executable=/bin/sleep\narguments=600\nrequest_gpus=1\nrequest_memory=32\nrequest_disk=1024\n"


def scan(daemons):
    fleet = json.loads(daemons.command("scan", "--json").stdout)
    return fleet["lanes"][0]["error"], {
        row["name"]: (row["state"], sorted(row["gpu_util"])) for row in fleet["workloads"]
    }


def until_busy(pool, slots):
    until(lambda: pool("condor_status", "-af", "Activity").stdout.count("Busy") == slots)


@pytest.mark.parametrize("pool", [STATIC_SLOTS], ids=["static slots"], indirect=True)
def test_a_parallel_job_is_judged_on_all_its_slots(world, daemons, pool):
    world.network.add("localhost", 95, 0, 0)
    world.configure(htcondor=[{"name": "pool", "login": "login"}])
    assert (
        pool(
            "condor_submit", text=f"{SLEEP}universe=parallel\nmachine_count=3\nbatch_name=mpi\nqueue\n"
        ).returncode
        == 0
    )
    until_busy(pool, 3)
    assert scan(daemons) == (None, {"mpi": ("partial", [0, 0, 95])})


@pytest.mark.parametrize("pool", [SECOND_SCHEDD], ids=["two schedds"], indirect=True)
def test_a_dead_schedd_hides_no_slot(world, daemons, pool):
    world.network.add("localhost", 0, 0, 0)
    world.configure(htcondor=[{"name": "pool", "login": "login"}])
    until(lambda: len(pool("condor_status", "-schedd", "-af", "Name").stdout.split()) == 2)
    for name, schedd in (("first", ()), ("second", ("-name", "second@localhost"))):
        assert pool("condor_submit", *schedd, text=f"{SLEEP}batch_name={name}\nqueue\n").returncode == 0
    until_busy(pool, 2)
    assert scan(daemons) == (None, dict.fromkeys(("first", "second"), ("idle", [0])))
    [second] = (
        pid
        for pid in descendants(pool.master.pid)
        if b"-local-name\0second" in Path(f"/proc/{pid}/cmdline").read_bytes()
    )
    os.kill(second, signal.SIGKILL)
    error, jobs = scan(daemons)
    assert ("no answer from the schedd on localhost" in error, jobs["first"]) == (True, ("idle", [0]))
