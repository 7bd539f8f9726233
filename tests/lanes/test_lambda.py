import pytest

from tests.support.refusing import refuse_our_key
from tests.support.sampling import sweep
from tests.support.standins.lambda_cloud import SECRET, Lambda, error
from watchdog.demo.server import Reply
from watchdog.lanes.lambda_cloud import api
from watchdog.model import EVERYTHING


@pytest.fixture
def cloud():
    with Lambda() as cloud:
        yield cloud
    assert cloud.violations == []


@pytest.fixture
def account(world, lane, cloud, monkeypatch):
    """Opens the lane, with no pause between requests."""
    monkeypatch.setattr(api, "GAP", 0)
    cloud.gap = 0
    return lambda **keys: lane(**{"lambda": [cloud.table(world.folder, **keys)]})


async def listing_of(account, **keys):
    return await (await account(**keys)).discover()


async def test_an_instance(cloud, account):
    row = cloud.add("train watchdog-idle-ok=2h", tags=[{"key": "Owner", "value": "ada"}, {"key": "bare"}])
    listing = await listing_of(account, name="lab", phase_log="*.log")
    [found] = listing.workloads
    assert (found.id, found.lane, found.provider_id) == (f"lambda:{row['id']}", "lambda", row["id"])
    assert (found.gpu_count, found.gpu_type, found.usd_per_hour) == (8, "H100", 35.92)
    assert (found.price_is_estimate, found.billing, found.started) == (False, "until-terminated", 1767323045)
    assert (found.owner, found.labels) == ("ada", {"ssh-key": "ada-laptop", "Owner": "ada", "bare": ""})
    assert (found.place, found.idle_ok, found.access.phase_log) == ("Lambda lab us-west-1", 7200, "*.log")
    endpoint = found.access.shares[0].endpoint
    assert (endpoint.ssh.user, endpoint.host, endpoint.ssh.port) == ("ubuntu", "127.0.0.1", None)
    assert SECRET not in repr(listing)


@pytest.mark.parametrize("page_size", [None, 2])
async def test_every_billing_gpu_instance_on_both_forms_of_the_api(cloud, account, page_size):
    cloud.page_size = page_size
    for status in ("active", "unhealthy", "new-word", "terminating", "terminated", "preempted"):
        cloud.add(status, status=status)
    cloud.add("cpu", gpus=0)
    nameless = cloud.add(None, None, status="booting", private_ip=None, first_healthy=None)
    cloud.add("no-address", "-oProxyCommand=x")
    listing = await listing_of(account)
    assert [(w.name, w.stage, w.usd_per_hour, w.access.obstacle) for w in listing.workloads] == [
        ("active", "running", 35.92, None),
        ("unhealthy", "running", 35.92, None),
        ("new-word", "running", 35.92, "the instance is new-word"),
        (nameless["id"], "booting", 35.92, "the instance is booting"),
        ("no-address", "running", 35.92, 'the VM has no address that connect = "external" allows.'),
    ]
    assert (len(listing.halted), listing.errors, len(cloud.requests)) == (3, {}, 5 if page_size else 1)


async def test_pages_are_asked_for_no_faster_than_lambda_allows(world, lane, cloud):
    cloud.page_size = 1
    cloud.add("a"), cloud.add("b")
    listing = await (await lane(**{"lambda": [cloud.table(world.folder)]})).discover()
    assert (len(listing.workloads), len(cloud.requests)) == (2, 2)


async def test_a_restart_is_a_new_run_of_the_same_lineage(cloud, account):
    row, source, runs = cloud.add("a"), await account(), []
    for row["status"] in ("active", "booting"):
        runs += (await source.discover()).workloads
    assert (runs[0].id != runs[1].id, runs[0].lineage) == (True, runs[1].lineage)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(401, "global/invalid-api-key"), "Make another in the console"),
        (error(403, "global/account-inactive"), "The key is fine"),
        (error(403, "global/forbidden"), "instance-reader"),
        (error(429, "global/rate-limited"), "one request a second"),
        (error(400, "provider/internal-unavailable"), "on their side"),
        (Reply(403, b"<html>"), "the key may be fine"),
        (Reply(308, b""), "https://cloud.lambda.com"),
        (Reply(502, b"<html>"), "status page"),
        (Reply(200, b"<html>"), "Check api_url"),
        (Reply(200, {}), "unexpected data"),
        (Reply(200, {"data": {"a": SECRET}}), "unexpected data"),
        (Reply(200, {"data": [], "page_token": "a"}), "never came to its last page"),
    ],
)
async def test_an_error_is_never_an_empty_fleet(cloud, account, reply, said):
    cloud.mishaps.append(Reply(200, {"data": [cloud.add("a")], "page_token": "a"}))
    cloud.outage = reply
    listing = await listing_of(account)
    assert (listing.workloads, said in listing.errors[EVERYTHING]) == ((), True)
    assert SECRET not in repr(listing)


async def test_an_empty_list_is_an_empty_fleet(account):
    listing = await listing_of(account)
    assert (listing.workloads, listing.errors) == ((), {})


async def test_retry_after_is_honoured(cloud, account):
    cloud.mishaps.append(error(429, "global/rate-limited", headers={"Retry-After": "600"}))
    source = await account()
    assert ["throttling" in (await source.discover()).errors[EVERYTHING] for _ in range(2)] == [True, True]
    assert len(cloud.requests) == 1


async def test_a_key_that_an_error_echoes_is_hidden(cloud, account):
    cloud.outage = error(401, "global/invalid-api-key", f"bad key {cloud.key}")
    assert "bad key [hidden]" in (await listing_of(account)).errors[EVERYTHING]


async def test_a_malformed_instance_hides_no_other(cloud, account):
    odd = cloud.add("odd", instance_type=SECRET)
    cloud.add("fine", cents="n/a", first_healthy="soon")
    listing = await listing_of(account)
    assert [(each.name, each.usd_per_hour) for each in listing.workloads] == [("fine", None)]
    assert (list(listing.errors), SECRET in repr(listing)) == ([f"lambda:{odd['id']}"], False)


async def test_a_host_key_is_pinned_on_the_instance_and_not_on_its_address(world, cloud, account, pool):
    row, source = cloud.add("a"), await account(ssh={"port": world.network.add("a", 7).port})

    async def look():
        [sample] = await sweep(pool, *(await source.discover()).workloads)
        return sample.problem or sample.gpus[0].util

    assert await look() == 7
    world.network.unplug("a")
    world.network.plug_in("a", new_key=True)
    pool.close()
    assert "has changed" in await look()
    row["id"] = "f" * 32
    assert await look() == 7


async def test_a_refused_key_comes_with_the_cure(world, cloud, account, pool):
    cloud.add("a", None)
    server = refuse_our_key(world.network.add("a", 0))
    listing = await listing_of(account, connect="internal", ssh={"port": server.port})
    assert listing.workloads[0].access.shares[0].endpoint.host == "127.0.0.2"
    [sample] = await sweep(pool, *listing.workloads)
    assert "for user ubuntu. An instance is launched with one key alone" in sample.problem
