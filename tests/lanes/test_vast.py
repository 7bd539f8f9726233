import time

import pytest

from tests.support.daemon import QUICK
from tests.support.refusing import refuse_our_key
from tests.support.sampling import sweep
from tests.support.servers import free_ports
from tests.support.standins.vast import SECRET, Vast, error
from watchdog.demo.server import Reply
from watchdog.lanes.vast import api
from watchdog.model import EVERYTHING

BY_SSH, BY_API = 77, 3


@pytest.fixture
def cloud():
    with Vast() as cloud:
        yield cloud
    assert cloud.violations == []


@pytest.fixture
async def account(world, lane, cloud, monkeypatch):
    """The lane, with no pause between requests."""
    monkeypatch.setattr(api, "GAP", 0)
    cloud.gap = 0
    return await lane(vast=[cloud.table(world.folder)])


async def look(account, pool):
    """The instance's utilisation, and where that is from if it is not SSH."""
    listing = await account.discover()
    [found] = listing.workloads
    sample = listing.samples.get(found.id) or (await sweep(pool, found))[0]
    return sample.problem or sample.gpus[0].util, found.access.sampled_by


async def test_an_instance(world, cloud, account):
    port = world.network.add("a", 0, 0).port
    cloud.add("tune owner=ada, watchdog-idle-ok=90m", port, is_bid=True)
    listing = await account.discover()
    [found] = listing.workloads
    assert (found.id, found.lineage, found.lane) == ("vast:7000:1767323045", "vast:7000", "vast")
    assert (found.gpu_count, found.gpu_type, found.usd_per_hour) == (2, "RTX 4090", 0.8021)
    assert (found.owner, found.idle_ok, found.deadline, found.price_is_estimate) == ("ada", 5400, None, False)
    assert found.place == "Vast.ai instance 7000 (interruptible)"
    endpoint = found.access.shares[0].endpoint
    assert (endpoint.ssh.user, endpoint.host, endpoint.ssh.port) == ("root", "127.0.0.1", port)
    assert (listing.samples, listing.remarks, SECRET in repr(listing)) == ({}, (), False)


async def test_only_instances_whose_gpus_may_bill_are_watched(cloud, account):
    for status in (None, "created", "loading", "stopped", "offline", "frozen", "exited", "rebooting", "odd"):
        cloud.add(str(status), actual_status=status, gpu_util=97)
    cloud.add("parked", actual_status="exited", intended_status="stopped", gpu_util=97, dph_total=0.82)
    cloud.add("amd", gpu_arch="amd")
    cloud.add("cpu", num_gpus=0)
    listing = await account.discover()
    assert [(w.name, w.stage, w.usd_per_hour, w.price_is_estimate) for w in listing.workloads] == [
        ("frozen", "running", 0.8021, False),
        ("exited", "running", 0.8021, True),
        ("rebooting", "booting", 0.8021, True),
        ("odd", "running", 0.8021, True),
    ]
    assert (listing.samples, all(each.access.obstacle for each in listing.workloads)) == ({}, True)
    assert (len(listing.halted), listing.storage) == (6, (("stopped", 1.53), ("parked", 14.6)))
    assert [remark.partition(":")[0] for remark in listing.remarks] == ["offline", "amd"]


async def test_the_end_of_a_rental_counts_once_it_is_near(cloud, account):
    end = cloud.add(None, end_date=time.time() + 3600)["end_date"]
    assert [(each.name, each.deadline) for each in (await account.discover()).workloads] == [("7000", end)]


async def test_26_instances_take_two_pages_a_second_apart(world, lane, cloud):
    for number in range(26):
        cloud.add(f"job-{number}")
    listing = await (await lane(vast=[cloud.table(world.folder)])).discover()
    assert (len(listing.workloads), len(cloud.requests)) == (26, 2)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(404, "auth_error"), "The API key is wrong"),
        (error(401, "auth_error"), "The API key is wrong"),
        (Reply(403, {"detail": "denied"}), '(denied). The API key may not read instances. Make a key with the permissions {"api"'),
        (Reply(403, b"<html>"), "the key may be fine"),
        (error(401, "x", "Two Factor Authentication is required"), "two-factor"),
        (Reply(404, {"msg": "Session expired. Please log in again."}), "two-factor"),
        (error(410, "deprecated_endpoint"), "The key is fine"),
        (error(400, "invalid_token"), "tried again"),
        (Reply(429, b"API requests too frequent"), "once a second"),
        (Reply(503, b""), "status page"),
        (Reply(200, b"<html>"), "Check api_url"),
        (Reply(200, {"success": False, "instances": []}), "no reason given"),
        (Reply(200, {"success": True, "instances": None}), "unexpected instances"),
        (Reply(200, {"instances": [], "next_token": "a"}), "never came to its last page"),
    ],
)  # fmt: skip
async def test_an_error_is_never_an_empty_fleet(cloud, account, reply, said):
    cloud.mishaps.append(Reply(200, {"success": True, "instances": [cloud.add("a")], "next_token": "a"}))
    cloud.outage = reply
    listing = await account.discover()
    assert (listing.workloads, said in listing.errors[EVERYTHING]) == ((), True)


async def test_a_malformed_instance_hides_no_other(cloud, account):
    cloud.add("odd", num_gpus=SECRET)
    cloud.add("fine", ports=[22], gpu_util="n/a", public_ipaddr="-oProxyCommand=x", ssh_port=0)
    listing = await account.discover()
    assert ([each.name for each in listing.workloads], list(listing.errors)) == (["fine"], ["vast:7000"])
    assert SECRET not in repr(listing)


@pytest.mark.parametrize("ports", [None, [22, 8080], {}, {"22/tcp": None}])
@pytest.mark.parametrize(("runtype", "offset"), [("ssh_proxy", 0), ("jupyter_proxy ssh_proxy", 1)])
async def test_without_a_direct_port_the_proxy_is_used(world, cloud, account, pool, ports, runtype, offset):
    port = world.network.add("a", BY_SSH).port
    cloud.add("a", ports=ports, image_runtype=runtype, ssh_port=port - offset)
    assert await look(account, pool) == (BY_SSH, None)


async def test_the_proxy_backs_up_a_direct_port_that_does_not_answer(world, cloud, account, pool):
    cloud.add("a", free_ports(1)[0], ssh_port=world.network.add("a", BY_SSH).port)
    assert [await look(account, pool) for _ in range(2)] == [(BY_SSH, None)] * 2


async def test_a_refused_key_is_not_offered_again_by_proxy_and_the_api_judges(world, cloud, account, pool):
    proxy = world.network.add("proxy", BY_SSH)
    cloud.add("a", refuse_our_key(world.network.add("a", BY_SSH)).port, ssh_port=proxy.port)
    assert await look(account, pool) == (
        BY_API,
        "Vast.ai's API, as the instance refuses our SSH key; it has one figure for all the cards",
    )
    assert ("attach the key" in (await account.discover()).remarks[0], proxy.logins) == (True, 0)


@pytest.mark.parametrize("util", [None, -1])
async def test_in_entrypoint_mode_no_figure_is_unknown_and_not_idle(world, cloud, account, pool, util):
    cloud.add("a", gpu_util=util, ssh_port=world.network.add("stranger", 0).port)
    assert "has no direct SSH, and Vast.ai has no figures" in (await look(account, pool))[0]


async def test_a_new_host_key_is_accepted_only_from_a_new_run(world, cloud, account, pool):
    row = cloud.add("a", world.network.add("a", BY_SSH).port, num_gpus=1)
    assert await look(account, pool) == (BY_SSH, None)
    world.network.unplug("a")
    world.network.plug_in("a", new_key=True)
    pool.close()
    assert await look(account, pool) == (BY_API, "Vast.ai's API, as the instance's SSH host key has changed")
    assert "forget-key a" in (await account.discover()).remarks[0]
    row["start_date"] += 600
    assert await look(account, pool) == (BY_SSH, None)


def test_the_daemon_alerts_from_the_api_and_starts_afresh_after_a_stop(world, daemons, cloud):
    row = cloud.add("a", gpu_util=0)
    world.configure(**QUICK, policy={"advisory_after": "300ms"}, vast=[cloud.table(world.folder)])
    daemons.start()
    assert (
        "Judged from Vast.ai's API, as the instance has no direct SSH"
        in daemons.told("gpu-idle-advisory").text
    )
    first = daemons.fleet()["a"]["gpu_idle_since_epoch"]
    row["actual_status"] = "stopped"
    daemons.until(lambda: not daemons.fleet())
    row["actual_status"] = "running"
    assert daemons.until_state("a", "idle")["gpu_idle_since_epoch"] > first
