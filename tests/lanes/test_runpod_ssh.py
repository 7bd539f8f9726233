"""Pods whose SSH does not work, or whose host key changes."""

import json
import time

import pytest

from tests.support.daemon import QUICK
from tests.support.refusing import refuse_our_key
from tests.support.sampling import sweep
from watchdog.demo.runpod import timestamp

BY_SSH, BY_API = 77, 3


@pytest.fixture
def pod(world):
    runtime = {"uptime": 3600, "gpus": [{"util": BY_API}]}
    return world.runpod.add_pod("pod", world.network.add("pod", BY_SSH).port, runtime=runtime)


@pytest.fixture
def account(world, lane):
    return lambda every="100ms": lane(runpod=[world.runpod_table()], discover_every=every)


async def look(account, pool):
    """The pod's utilisation, and where that is from if it is not SSH."""
    listing = await account.discover()
    [found] = listing.workloads
    sample = listing.samples.get(found.id) or (await sweep(pool, found))[0]
    return sample.problem or sample.gpus[0].util, found.access.sampled_by


def restart_with_a_new_key(world, pool):
    world.network.unplug("pod")
    world.network.plug_in("pod", new_key=True)
    pool.close()


@pytest.mark.parametrize(
    ("fault", "why"), [("key", "the pod refuses our SSH key"), ("sshd", "SSH to the pod fails")]
)
async def test_a_pod_that_does_not_let_us_in_is_judged_by_the_api_and_seldom_tried(
    world, pod, account, pool, fault, why
):
    refuse_our_key(world.network.servers["pod"]) if fault == "key" else world.network.unplug("pod")
    account = await account("2m")
    assert await look(account, pool) == (BY_API, f"RunPod's API, as {why}")
    if fault == "key":
        world.network.unplug("pod")
    world.network.plug_in("pod")
    assert ((await look(account, pool))[0], world.network.servers["pod"].logins) == (BY_API, 0)


async def test_with_neither_ssh_nor_figures_it_is_unknown_for_both_reasons(world, pod, account, pool):
    refuse_our_key(world.network.servers["pod"])
    pod["runtime"] = None
    assert "refuses our SSH key, and RunPod has no figures" in (await look(await account(), pool))[0]


async def test_a_card_that_the_api_leaves_out_is_no_fault(world, pod, account):
    world.network.unplug("pod")
    assert [sample.patchy for sample in (await (await account()).discover()).samples.values()] == [True]


async def test_a_pod_is_logged_in_to_as_soon_as_its_image_has_loaded(world, pod, account, pool):
    pod |= {"runtime": None, "startedAt": timestamp(time.time() - 900)}
    world.network.unplug("pod")
    account = await account("2m")
    assert (await account.discover()).workloads[0].stage == "booting"
    world.network.plug_in("pod")
    assert await look(account, pool) == (BY_SSH, None)


@pytest.mark.parametrize("same_process", [True, False])
@pytest.mark.parametrize(
    ("before", "after", "accepted"),
    [
        (3600, 5, True),
        (3000, 5, True),
        (3600, 3600, False),
        (3000, 2990, False),
        (3000, 3040, False),
        (3600, 0, False),
    ],
)
async def test_a_new_host_key_is_accepted_only_from_a_new_container(
    world, pod, account, pool, same_process, before, after, accepted
):
    pod["runtime"]["uptime"] = before
    first = await account()
    assert await look(first, pool) == (BY_SSH, None)
    restart_with_a_new_key(world, pool)
    pod["runtime"]["uptime"] = after
    refused = BY_API, "RunPod's API, as the pod's SSH host key has changed"
    assert await look(first if same_process else await account(), pool) == (
        (BY_SSH, None) if accepted else refused
    )


async def test_a_restart_is_seen_at_once_however_short_the_calls_and_however_soon(world, pod, account, pool):
    world.runpod.calls_a_day = 100
    pod["startedAt"], pod["runtime"]["uptime"] = timestamp(time.time() - 50), 50
    account = await account()
    await look(account, pool)
    restart_with_a_new_key(world, pool)
    pod["runtime"]["uptime"] = 10
    assert await look(account, pool) == (BY_SSH, None)


def test_a_first_run_with_a_refused_key_alerts_says_the_cure_and_takes_ssh_once_it_works(world, daemons, pod):
    refuse_our_key(world.network.servers["pod"])
    world.configure(**QUICK, policy={"advisory_after": "500ms"}, runpod=[world.runpod_table()])
    scan, doctor = daemons.command("scan", "--json"), daemons.command("doctor")
    assert (json.loads(scan.stdout)["workloads"][0]["state"], doctor.returncode) == ("idle", 0)
    assert ("authorized_keys" in scan.stdout, "authorized_keys" in doctor.stdout) == (True, True)
    daemons.start()
    assert (
        "Judged from RunPod's API, as the pod refuses our SSH key." in daemons.told("gpu-idle-advisory").text
    )
    world.network.unplug("pod")
    world.network.plug_in("pod")
    assert daemons.until_state("pod", "busy")["gpu_util"] == [BY_SSH]
    daemons.until_messages(2)
    assert [kind for _, kind in daemons.alerts()] == ["gpu-idle-advisory", "resolved"]


def test_the_daemon_follows_a_restart_that_keeps_the_start_time(world, daemons, pod):
    world.configure(**QUICK, runpod=[world.runpod_table()])
    daemons.start()
    daemons.until_state("pod", "busy")
    world.network.unplug("pod")
    pod["runtime"] = {"uptime": 5, "gpus": [{"util": BY_API}]}
    world.network.servers["pod"].machine.set(55)
    world.network.plug_in("pod", new_key=True)
    daemons.until(lambda: daemons.fleet()["pod"]["gpu_util"] == [55])
    assert (len(daemons.events("found")), daemons.alerts()) == (1, [])
