import os
import time

import anyio
import pytest

from tests.support.sampling import endpoint, on, probe, sweep
from tests.support.waiting import eventually
from watchdog.probe.sampler import Sampler


def gpu_queries(machine):
    return sum(call.startswith("--query-gpu") for call in machine.calls)


async def test_a_shared_node_is_probed_once_over_one_kept_shell(network, pool):
    server, node = network.add("node", 0, 90), endpoint(network, "node")
    for _ in range(3):
        first, second = await sweep(pool, on(node, 0), on(node, 1))
    assert ([gpu.util for gpu in first.gpus], [gpu.util for gpu in second.gpus]) == ([0], [90])
    assert (gpu_queries(server.machine), server.logins, server.sessions) == (3, 1, 1)


async def test_a_slow_host_delays_no_other_and_gets_no_second_probe(network, pool):
    slow = network.add("slow", 0).machine
    slow.instead('until [ -f "$MACHINE/go" ]; do sleep 0.02; done')
    network.add("quick", 7)
    workloads = [on(endpoint(network, "slow")), on(endpoint(network, "quick"))]
    sampler, done = Sampler(pool, 60), []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sampler.sweep, workloads, lambda workload, _: done.append(workload.name))
        await eventually(lambda: done and slow.calls)
        assert [bool(sample) for sample in await sweep(sampler, *workloads)] == [False, True]
        (slow.folder / "go").touch()
    assert (done, gpu_queries(slow)) == (["quick", "slow"], 1)


async def test_a_hanging_nvidia_smi_is_cut_off_and_the_host_recovers(network, pool):
    server = network.add("a", 4)
    server.machine.instead("exec sleep 600")
    host = endpoint(network, "a", {"timeout": 2})
    assert "stuck" in await probe(pool, host)
    server.machine.instead(None)
    assert (await probe(pool, host), server.sessions) == ([4], 1)


async def test_endless_output_is_capped(network, pool):
    network.add("a", 0).machine.instead("exec yes")
    assert "printed more than 1,024 kB" in await probe(pool, endpoint(network, "a"))


async def test_a_field_that_the_driver_lacks_is_dropped_for_good(network, pool):
    machine = network.add("old").machine
    machine.set(12, cells={"mig.mode.current": None})
    sampler, workload = Sampler(pool, 60), on(endpoint(network, "old"))
    for _ in range(2):
        [sample] = await sweep(sampler, workload)
    assert (sample.gpus[0].util, gpu_queries(machine)) == (12, 3)


async def test_the_phase_is_the_last_in_the_newest_log(network, pool):
    logs = network.add("a", 0).machine.folder / "my logs"
    logs.mkdir()
    (logs / "z-old.log").write_text("[phase=old]")
    os.utime(logs / "z-old.log", (1, 1))
    (logs / "run.log").write_bytes(b"[phase=train] \xff\0 x\n10:00 [phase=upload_2 shard=3] secret\nmore\n")
    host = endpoint(network, "a")
    for glob in ("~/my logs/*.log", "my logs/*.log", f"{logs}/run.log"):
        assert (await sweep(pool, on(host, phase_log=glob)))[0].logged_phase == "upload_2"
    stale = on(host, phase_log="~/my logs/*.log", started=time.time() + 60)
    assert (await sweep(pool, stale))[0].logged_phase is None


@pytest.mark.parametrize(
    "glob", ["$(touch pwned)", "`touch pwned`", "x; touch pwned", "'; touch pwned; '", "x\ntouch pwned"]
)
async def test_a_path_reaches_the_shell_only_as_data(network, pool, glob):
    machine = network.add("a", 0).machine
    assert await probe(pool, endpoint(network, "a"), phase_log=glob) == [0]
    assert not (machine.folder / "pwned").exists()
