import os
import pwd
import subprocess

import pytest

from tests.support.sampling import endpoint, on, sweep
from tests.support.timeline import card
from watchdog.demo.machine import Machine, write_whole
from watchdog.frozen import replace
from watchdog.model import Endpoint, Evidence, Share
from watchdog.probe import counters
from watchdog.probe.attribution import sample_of
from watchdog.probe.evidence import gather
from watchdog.probe.nvidia_smi import Table
from watchdog.probe.reading import Reading, parse
from watchdog.probe.sampler import Sampler
from watchdog.transport.shell import script

GROUP = "/sys/fs/cgroup"


def at(seconds, n, **sections):
    """Counters that have each grown to `n` times their step."""
    lines = [
        f"/proc/stat:cpu  {2000 * n} 0 {1000 * n} 999999 777 0 0 0 0 0",
        f"/proc/net/dev:  eth0:{10**6 * n} 1 0 0 0 0 0 0 {850 * 10**6 * n} 1 0 0 0 0 0 0",
        f"/proc/diskstats: 259       0 nvme0n1 1 0 {10000 * n} 0 1 0 {10000 * n} 0 0 0 0",
        f"{GROUP}/cpu.stat:usage_usec {10**7 * n}",
        f"{GROUP}/io.stat:259:0 rbytes={10**7 * n} wbytes={10**7 * n} rios=5",
        f"{GROUP}/system.slice/slurmstepd.scope/job_7/cpu.stat:usage_usec {2 * 10**7 * n}",
        sections.pop("more", ""),
    ]
    return counters.parse(
        {"uptime": f"{seconds}.00\n", "cores": "208\n", "counters": "\n".join(lines), **sections}
    )


def evidence(before, after, share=None):
    reading = Reading(Table((card(0), card(1))), people=1, counters=after, earlier=before)
    share = Share(Endpoint("a", "a"), **share or {})
    return replace(gather([(share, reading)], reading.table.gpus), gpu_mib=None)


def test_a_machine():
    assert evidence(at(100, 1), at(110, 2)) == Evidence(3, 208, 85e6, 1e5, 1.024e6, 1)


def test_a_container_has_its_own_cpu_and_disk():
    seen = evidence(*(at(t, n, more=f"{GROUP}/cpu.max:1600000 100000") for t, n in ((100, 1), (110, 2))))
    assert (seen.cores_busy, seen.cores, seen.disk) == (1, 16, 2e6)


def test_a_job_on_a_shared_node_gets_only_its_own_figures():
    assert evidence(at(100, 1), at(110, 2), {"indexes": (0,), "job": "7"}) == Evidence(cores_busy=2)
    assert evidence(at(100, 1), at(110, 2), {"indexes": (0,), "job": "8"}) == Evidence()


def test_counters_that_reset_give_no_rate():
    assert evidence(at(100, 5), at(110, 1)) == evidence(at(100, 1), at(5, 2)) == Evidence(cores=208, people=1)


async def test_a_real_shell_gives_evidence_for_a_quiet_machine_and_spares_a_busy_one(network, pool):
    quiet, busy = network.add("quiet", 0).machine, network.add("busy", 99).machine
    quiet.instead("sleep 0.02")  # /proc/uptime counts in hundredths.
    sampler = Sampler(pool, 60)
    for _ in range(3):
        sample, _ = await sweep(sampler, on(endpoint(network, "quiet")), on(endpoint(network, "busy")))
    seen = sample.evidence
    assert (seen.process, seen.gpu_mib, seen.cores >= 1, seen.people >= 0) == ("python3", 61440, True, True)
    assert (len(quiet.calls), len(busy.calls)) == (6, 4)


async def test_a_slow_nvidia_smi_is_not_called_twice(network, pool):
    machine = network.add("slow", 0).machine
    machine.instead("sleep 3")
    [sample] = await sweep(pool, on(endpoint(network, "slow", {"timeout": 9})))
    assert (sample.problem, len(machine.calls)) == (None, 1)


def test_a_cgroup_that_is_named_after_the_jobs_sluid():
    scope = f"{GROUP}/system.slice/gpu1_slurmstepd.scope"
    lines = "{0}/s5K1KKYAYG5D00/cpu.stat:usage_usec {1}\n{0}/system/cpu.stat:usage_usec 0"
    before, after = (at(t, n, more=lines.format(scope, 4 * 10**7 * n)) for t, n in ((100, 1), (110, 2)))
    assert evidence(before, after, {"indexes": (0,), "job": "9", "sluid": "s5K1KKYAYG5D00"}) == Evidence(
        cores_busy=4
    )
    # With CgroupJobIdPaths=yes it has a SLUID, and its cgroup has its id.
    assert evidence(before, after, {"indexes": (0,), "job": "7", "sluid": "s7"}) == Evidence(cores_busy=2)


def test_the_script_reads_the_cgroups_of_both_kinds(tmp_path):
    machine = Machine(tmp_path / "machine", 0)
    for name in ("job_7", "s5K1KKYAYG5D00", "system"):
        write_whole(tmp_path / f"system.slice/slurmstepd.scope/{name}/cpu.stat", "usage_usec 2000000\n")
    (tmp_path / "probe").write_text(script().replace(GROUP, str(tmp_path)))
    request = "gpu-watchdog\tT\tgpus\t9\t:index\t:\t:more\t:7,9\n"
    done = subprocess.run(
        ["sh", tmp_path / "probe"], input=request, env=machine.environment, capture_output=True, text=True
    )
    seen = counters.parse({"uptime": "1", "counters": done.stdout.partition("T counters")[2]})
    assert {job: totals.cpu for job, totals in seen.jobs.items()} == {"7": 2, "s5K1KKYAYG5D00": 2}


@pytest.mark.parametrize(("sluid", "cards"), [("s5K1KKYAYG5D00", 1), ("sEKNKTV3WPV500", 0), (None, 0)])
def test_a_login_in_a_sluids_cgroup_counts_for_that_job_alone(sluid, cards):
    cgroup = "0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_extern/user/task_special\n"
    seen = parse(
        {"gpus": "0, GPU-3, 0", "gpus.exit": "0", "cgroup": cgroup}, ("index", "uuid", "utilization.gpu")
    )
    sample = sample_of([(Share(Endpoint("a", "a"), (3,), "9", sluid=sluid), seen)], None, 60)
    assert (len(sample.gpus), bool(sample.barrier)) == (cards, not cards)


@pytest.mark.parametrize("shared", [True, False])
async def test_on_a_shared_host_each_card_has_the_user_of_its_largest_process(network, pool, shared):
    machine = network.add("lab", 0, 0, 0).machine
    rows = [
        f"GPU-lab-0, 900, python3, {os.getpid()}",
        "GPU-lab-0, 10, tiny, 1x",
        "GPU-lab-1, 900, hidden, 999999999",
    ]
    write_whole(
        machine.folder / "compute-apps", "\n".join(["gpu_uuid, used_memory, process_name, pid", *rows, ""])
    )
    [sample] = await sweep(pool, replace(on(endpoint(network, "lab")), shared=shared))
    expected = (
        [(2, pwd.getpwuid(os.getuid()).pw_name), (1, None), (0, None)] if shared else [(None, None)] * 3
    )
    assert [(gpu.processes, gpu.user) for gpu in sample.gpus] == expected
