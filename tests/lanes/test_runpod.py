import time
from types import SimpleNamespace

import anyio
import pytest

from tests.support.sampling import sweep
from tests.support.standins.runpod import problem
from watchdog.demo.runpod import timestamp
from watchdog.demo.server import Reply


@pytest.fixture
async def account(world, lane, pool, monkeypatch):
    """An account whose pods all count as logged in to, so that their made-up addresses are never tried."""
    monkeypatch.setattr(pool, "is_connected", lambda endpoint: True)
    return await lane(runpod=[world.runpod_table()])


def detail_calls(world):
    return sum(request.path != "/v2/pods" for request in world.runpod.requests)


@pytest.mark.parametrize("page_size", [2, None])
async def test_every_live_gpu_pod_on_both_forms_of_the_api(world, account, page_size):
    world.runpod.page_size = page_size
    world.runpod.add_pod("plain", 2201, gpus=2)
    world.runpod.add_pod("member", 2202, cluster={"id": "c", "rank": 1})
    world.runpod.add_pod("booting", None, status="STARTING", startedAt=None, runtime=None)
    world.runpod.add_pod("off", 2203, status="EXITED")
    world.runpod.add_pod("cpu", 2204, gpus=0)
    listing = await account.discover()
    assert {
        w.name: (w.usd_per_hour, w.stage, [s.endpoint.ssh.port for s in w.access.shares])
        for w in listing.workloads
    } == {
        "plain": (7.98, "running", [2201]),
        "member": (3.99, "running", [2202]),
        "booting": (3.99, "booting", []),
    }
    assert "secret" not in repr(listing)


async def test_the_address_comes_from_the_ports_when_there_is_no_ssh_field(world, account):
    ports = [
        {"type": "http"},
        {"private": 22, "public": 1, "ip": "100.65.0.1"},
        {"private": 22, "public": 2, "ip": "127.0.0.1"},
    ]
    world.runpod.add_pod("a", None, runtime={"ports": ports})
    assert (await account.discover()).workloads[0].access.shares[0].endpoint.ssh.port == 2


async def test_an_address_is_read_again_only_when_it_stops_working(world, lane, pool):
    account = await lane(runpod=[world.runpod_table()])
    pod = world.runpod.add_pod("a", world.network.add("first", 1).port)

    async def look():
        [sample] = await sweep(pool, *(await account.discover()).workloads)
        return [gpu.util for gpu in sample.gpus]

    assert ([await look() for _ in range(3)], detail_calls(world)) == ([[1]] * 3, 1)
    moved = world.network.add("second", 2)
    pod["ssh"]["direct"]["port"], pod["startedAt"] = moved.port, timestamp(1_800_000_000)
    assert await look() == [2]
    world.network.unplug("second")
    world.network.servers["second"].port = 0
    world.network.plug_in("second")
    pod["ssh"]["direct"]["port"] = moved.port
    await look()
    assert await look() == [2]


async def test_details_never_use_up_the_rate_limit(world, account):
    for number in range(40):
        world.runpod.add_pod(f"pod-{number}", 2200 + number)
    world.runpod.calls_left = 30
    listing = await account.discover()
    assert len(listing.workloads) == 40
    assert 15 < sum(bool(workload.access.shares) for workload in listing.workloads) < 25
    assert world.runpod.calls_left > 5


async def test_retry_after_is_honoured(world, account):
    world.runpod.calls_left = 0
    for _ in range(3):
        assert "rate limit" in (await account.discover()).errors["*"]
    assert len(world.runpod.requests) == 1


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (problem(401, "missing bearer token"), "expired"),
        (Reply(403, b"error code: 1010"), "the key may be fine"),
        (problem(404, "resource not found"), "Check api_url"),
        (Reply(410, b"Gone"), "Check api_url"),
        (problem(413, "Response too large"), "Even one pod"),
        (Reply(200, {"pods": None}), "unexpected pods"),
        (Reply(200, {"pods": [], "pagination": {"hasNextPage": True, "nextCursor": "x"}}), "last page"),
    ],
)
async def test_an_error_is_never_an_empty_fleet(world, account, reply, said):
    world.runpod.outage = reply
    assert said in (await account.discover()).errors["*"]


async def test_a_key_that_an_error_echoes_is_hidden(world, account):
    world.runpod.outage = problem(401, f"bad key {world.runpod.key}")
    assert world.runpod.key not in (await account.discover()).errors["*"]


async def test_a_malformed_pod_hides_no_other(world, account):
    world.runpod.add_pod("good", 2201)
    bad = world.runpod.add_pod("bad", 2202, cost="free")
    listing = await account.discover()
    assert ([w.name for w in listing.workloads], list(listing.errors)) == (
        ["good"],
        [f"runpod:{bad['id']}"],
    )


async def test_a_pod_without_ssh_is_sampled_from_the_api_and_a_null_runtime_is_unknown(world, account):
    world.runpod.add_pod(
        "read watchdog-idle-ok=90m", None, gpus=2, runtime={"gpus": [{"util": 0}, {"util": 80}]}
    )
    world.runpod.add_pod("null", None, runtime=None)
    listing = await account.discover()
    read, null = (listing.samples[workload.id] for workload in listing.workloads)
    assert ([gpu.util for gpu in read.gpus], null.gpus, bool(null.problem)) == ([0, 80], (), True)
    assert [workload.idle_ok for workload in listing.workloads] == [5400, None]


async def test_api_samples_take_a_quarter_of_the_quota_at_most(world, account):
    world.runpod.calls_a_day = 43_200
    for number in range(30):
        world.runpod.add_pod(f"pod-{number}", None, runtime={"gpus": [{"util": 0}]})
    first, second = await account.discover(), await account.discover()
    assert (detail_calls(world), second.samples) == (30, {})
    assert {sample.interval for sample in first.samples.values()} == {120 + 30 * 8}


async def test_a_pod_that_ssh_reaches_takes_one_call_an_hour(world, account, monkeypatch):
    now = 0
    timed = SimpleNamespace(current_time=lambda: now, create_task_group=anyio.create_task_group)
    monkeypatch.setattr("watchdog.lanes.runpod.details.anyio", timed)
    for number in range(100):
        world.runpod.add_pod(f"pod-{number}", 2200 + number)
    while now < 2 * 3600:
        await account.discover()
        now += 120
    assert (len(world.runpod.requests) - detail_calls(world), detail_calls(world)) == (60, 200)


async def test_a_refused_detail_call_is_the_pods_reason(world, account):
    world.runpod.add_pod("a", 2201)
    world.runpod.mishaps.extend([world.runpod.answer, problem(403, "access denied")])
    assert "read access to pods" in (await account.discover()).workloads[0].access.obstacle


async def test_a_reply_that_is_too_large_shrinks_the_page_for_good(world, account):
    for number in range(9):
        # The large ones come after the first page of a size that had seemed to work.
        world.runpod.add_pod(f"pod-{number}", None, status="STARTING", env={"A": "x" * 4000 * (number > 6)})
    world.runpod.largest_reply = 6000
    for _ in range(2):
        world.runpod.requests.clear()
        listing = await account.discover()
        assert ([w.name for w in listing.workloads], listing.errors) == ([f"pod-{n}" for n in range(9)], {})
    assert [request.query["limit"] for request in world.runpod.requests] == ["1"] * 9


@pytest.mark.parametrize(
    ("tags", "owner"),
    [
        ({"owner": "Ada"}, "Ada"),
        ({"Owner": "ada"}, "ada"),
        ({"owner": "", "user": "bo"}, "bo"),
        ({"a": "b"}, None),
    ],
)
async def test_tags_are_labels_and_can_name_the_owner(world, account, tags, owner):
    tags = tags | {"watchdog-idle-ok": "2h"}
    listed = [{"id": key, "key": key, "value": value} for key, value in tags.items()]
    world.runpod.add_pod("a", None, tags=listed, costCenter={"id": "c", "value": "Vision"})
    [pod] = (await account.discover()).workloads
    assert (pod.labels, pod.owner, pod.idle_ok) == (tags | {"cost-center": "Vision"}, owner, 7200)


@pytest.mark.parametrize("runtime", [None, {}, {"uptime": 0, "ports": []}])
@pytest.mark.parametrize("age", [None, 20 * 60])
async def test_a_running_pod_whose_image_still_loads_is_booting(world, account, runtime, age):
    pod = world.runpod.add_pod("a", None, runtime=runtime, startedAt=age and timestamp(time.time() - age))
    [found] = (await account.discover()).workloads
    assert (found.stage, "image may still be loading" in found.access.obstacle) == ("booting", True)
    pod["runtime"] = {"uptime": 5, "gpus": [{"util": 0}]}
    assert (await account.discover()).workloads[0].stage == "running"
    pod["runtime"] = None  # Now this only means that RunPod's own look at it failed.
    listing = await account.discover()
    assert (listing.workloads[0].stage, listing.samples[found.id].gpus) == ("running", ())


@pytest.mark.parametrize("before", ["STARTING", "EXITED"])
async def test_a_pod_that_was_just_seen_at_rest_is_booting_whatever_its_start_time(world, account, before):
    pod = world.runpod.add_pod("a", None, runtime=None, status=before)
    await account.discover()
    pod["status"] = "RUNNING"
    assert (await account.discover()).workloads[0].stage == "booting"


async def test_a_pod_that_goes_between_the_list_and_its_details_is_unknown(world, account):
    pod = world.runpod.add_pod("a", 2201)
    for reply, said in (
        (Reply(200, pod | {"status": "EXITED"}), "stopped or restarted"),
        (problem(404, "resource not found"), "just have been deleted"),
    ):
        world.runpod.mishaps.extend([world.runpod.answer, reply])
        assert said in (await account.discover()).workloads[0].access.obstacle
