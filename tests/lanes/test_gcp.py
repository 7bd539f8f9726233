import pytest

from watchdog.demo.gcp import error
from watchdog.demo.server import HANG_UP, Reply
from watchdog.lanes.gcp import machines


@pytest.fixture
async def project(world, lane):
    project = await lane(gcp=[world.gcp_table()])
    await project.discover()  # Gets a token, so that each mishap meets a listing.
    return project


async def test_a_vm(world, project):
    deadline = {"scheduling": {"terminationTimestamp": "2026-11-03T19:31:07.956607Z"}}
    started = "2026-11-03T10:31:20.073-08:00"
    vm = world.gcp.add_vm(
        "train-7", "127.0.0.9", labels={"owner": "ml"}, resourceStatus=deadline, lastStartTimestamp=started
    )
    world.gcp.attributes["train-7"] |= {"eps/phase": "upload\n", "hostkeys/ssh-ed25519": "AAAA comment"}
    [found] = (await project.discover()).workloads
    assert (found.id, found.owner, found.stated_phase) == (f"gcp:{vm['id']}:1793730680", "ml", "upload")
    assert (found.gpu_count, found.gpu_type, found.usd_per_hour, found.price_is_estimate) == (
        8,
        "H100",
        88.49,
        True,
    )
    assert int(found.deadline) == 1793734267
    assert found.link.endswith("/zones/us-central1-a/instances/train-7?project=demo-project")
    endpoint = found.shares[0].endpoint
    assert (endpoint.host, endpoint.host_keys) == ("127.0.0.9", ("ssh-ed25519 AAAA",))


async def test_every_page_and_zone_but_only_live_gpu_vms(world, project):
    world.gcp.page_size = 2
    t4 = [{"acceleratorType": "zones/z/acceleratorTypes/nvidia-tesla-t4", "acceleratorCount": 2}]
    a100 = [{"acceleratorType": "nvidia-tesla-a100", "acceleratorCount": 1}]
    tpu = [{"acceleratorType": "ct6e", "acceleratorCount": 4}]
    world.gcp.add_vm("cpu", "127.0.0.9", "e2-medium")
    world.gcp.add_vm("tpu", "127.0.0.9", "ct6e-standard-4t", guestAccelerators=tpu)
    world.gcp.add_vm("n1", "127.0.0.9", "n1-standard-8", "europe-west4-a", guestAccelerators=t4)
    world.gcp.add_vm("a2", "127.0.0.9", "a2-highgpu-1g", guestAccelerators=a100)
    world.gcp.add_vm("queued", "127.0.0.9", status="PENDING")
    world.gcp.add_vm("mending", "127.0.0.9", status="REPAIRING")
    off = world.gcp.add_vm("off", "127.0.0.9", status="TERMINATED")
    snapshot = await project.discover()
    assert {w.name: (w.gpu_count, w.stage, w.usd_per_hour) for w in snapshot.workloads} == {
        "n1": (2, "running", 1.08),
        "a2": (1, "running", 3.6734),
        "queued": (8, "queued", 88.49),
        "mending": (8, "running", 88.49),
    }
    assert (snapshot.unseen, snapshot.halted) == ({}, (f"gcp:{off['id']}",))


@pytest.mark.parametrize(
    ("machine_type", "count", "name", "price"),
    [
        ("a3-ultragpu-8g-nolssd", 8, "H200", 84.81),
        ("a2-ultragpu-4g", 4, "A100", 20.2752),
        ("a4-highgpu-8g", 8, "B200", None),
        ("a4x-maxgpu-4g-metal", 4, "GB300", None),
        ("g2-standard-32", 1, "L4", 1.7344),
        ("g2-standard-96", 8, "L4", 8.0032),
        ("g4-standard-24", 1, "RTX PRO 6000", 2.25),
        ("g4-standard-192", 4, "RTX PRO 6000", 17.9996),
        ("n2-standard-96", 0, None, None),
    ],
)
def test_machine_types(machine_type, count, name, price):
    assert machines.built_in_gpus(machine_type) == (count, name)
    assert machines.price(machine_type, count, name, spot=False) == price


async def test_an_unreachable_zone_and_a_malformed_row_are_unseen_not_gone(world, project):
    world.gcp.unreachable = {"us-east1-b"}
    world.gcp.add_vm("good", "127.0.0.9")
    bad = world.gcp.add_vm("bad", "127.0.0.9", lastStartTimestamp="hush")
    snapshot = await project.discover()
    assert [workload.name for workload in snapshot.workloads] == ["good"]
    assert set(snapshot.unseen) == {"us-east1-b", f"gcp:{bad['id']}"}
    assert "hush" not in str(snapshot.unseen)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(403, "forbidden", "Required 'compute.instances.list' permission"), "roles/compute.viewer"),
        (error(403, "rateLimitExceeded", "Quota exceeded for quota metric"), "throttling"),
        (error(503, "backendError", "Try again"), "503"),
        (Reply(200, b"<html>Sign in</html>"), "not a JSON reply"),
        (Reply(200, {"hello": 1}), "unexpected items"),
        (Reply(200, {"items": {}, "nextPageToken": "again"}), "last page"),
        (
            Reply(200, b'{"items": {', {"Content-Length": "999", "Connection": "close"}),
            "could not be reached",
        ),
    ],
)
async def test_an_error_is_never_an_empty_fleet(world, project, reply, said):
    world.gcp.outage = reply
    assert said in (await project.discover()).unseen["*"]


async def test_passing_faults_an_expired_token_and_refused_parameters_are_ridden_out(world, project):
    world.gcp.add_vm("a", "127.0.0.9", status="STAGING")
    for mishap in (
        HANG_UP,
        error(500, "backendError", "Oops"),
        error(400, "invalid", "Unknown parameter"),
        None,
    ):
        if mishap:
            world.gcp.mishaps.append(mishap)
        else:
            world.gcp.tokens.clear()
        snapshot = await project.discover()
        assert (len(snapshot.workloads), snapshot.unseen) == (1, {})


async def test_guest_attributes_are_not_read_faster_than_a_vm_allows(world, project):
    world.gcp.add_vm("a", "127.0.0.9")
    world.gcp.attributes["a"]["eps/phase"] = "train"
    for _ in range(12):
        assert (await project.discover()).workloads[0].stated_phase == "train"
    assert sum("getGuestAttributes" in request.path for request in world.gcp.requests) <= 3


@pytest.mark.parametrize(
    ("status", "reason", "sampled"), [(412, "conditionNotMet", True), (403, "rateLimitExceeded", False)]
)
async def test_no_key_is_pinned_while_a_published_one_may_exist(world, project, status, reason, sampled):
    world.gcp.add_vm("a", "127.0.0.9")
    world.gcp.mishaps.extend([world.gcp.answer, error(status, reason, "No")])
    assert bool((await project.discover()).workloads[0].shares) == sampled
