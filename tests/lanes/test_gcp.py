import pytest

from tests.support.sampling import sweep
from tests.support.standins.gcp import detailed_error
from tests.support.standins.server import HANG_UP
from watchdog.demo.gcp import error
from watchdog.demo.server import Reply
from watchdog.lanes.gcp import machines
from watchdog.transport import iap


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
    endpoint = found.access.shares[0].endpoint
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
    world.gcp.add_vm("repairing", "127.0.0.9", status="REPAIRING")
    off = world.gcp.add_vm("off", "127.0.0.9", status="TERMINATED")
    listing = await project.discover()
    assert {w.name: (w.gpu_count, w.stage, w.usd_per_hour) for w in listing.workloads} == {
        "n1": (2, "running", 1.08),
        "a2": (1, "running", 3.6734),
        "queued": (8, "queued", 88.49),
        "repairing": (8, "running", 88.49),
    }
    assert (listing.errors, listing.halted) == ({}, (f"gcp:{off['id']}",))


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
    assert machines.price(machine_type, count, name) == price


async def test_an_unreachable_zone_and_a_malformed_row_are_unseen_not_gone(world, project):
    world.gcp.unreachable = {"us-east1-b"}
    world.gcp.add_vm("good", "127.0.0.9")
    bad = world.gcp.add_vm("bad", "127.0.0.9", lastStartTimestamp="hush")
    listing = await project.discover()
    assert [workload.name for workload in listing.workloads] == ["good"]
    assert set(listing.errors) == {"us-east1-b", f"gcp:{bad['id']}"}
    assert "hush" not in str(listing.errors)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(403, "forbidden", "Required 'compute.instances.list' permission"), "roles/compute.viewer"),
        (error(403, "rateLimitExceeded", "Quota exceeded for quota metric"), "throttling"),
        (detailed_error("Quota exceeded for quota metric", "RATE_LIMIT_EXCEEDED"), "throttling"),
        (error(403, "insufficientPermissions", "Insufficient Permission"), "no IAM role cures"),
        (error(403, "forbidden", "Request had insufficient authentication scopes."), "no IAM role cures"),
        (detailed_error("No", "ACCESS_TOKEN_SCOPE_INSUFFICIENT"), "no IAM role cures"),
        (error(403, "accessNotConfigured", "It has not been used"), "Enable the Compute Engine API"),
        (detailed_error("Caller may not use project p", "USER_PROJECT_DENIED"), "set-quota-project"),
        (error(400, "invalid", "Invalid value for field 'project'"), "id and not its name"),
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
    assert said in (await project.discover()).errors["*"]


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
        listing = await project.discover()
        assert (len(listing.workloads), listing.errors) == (1, {})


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
    assert bool((await project.discover()).workloads[0].access.shares) == sampled


def private(world, name, address="127.0.1.9"):
    return world.gcp.add_vm(
        name, "", "g2-standard-4", networkInterfaces=[{"name": "nic0", "networkIP": address}]
    )


async def utilisation(project, pool):
    [sample] = await sweep(pool, *(await project.discover()).workloads)
    return sample.problem or [gpu.util for gpu in sample.gpus]


async def test_auto_finds_the_tunnel_and_remembers_it(world, project, pool):
    server, dead = world.network.add("vm", 33), world.network.add("127.0.1.1", 0)
    world.network.unplug("127.0.1.1")
    world.gcp.add_vm("vm", "127.0.1.1", "g2-standard-4")
    world.iap.ports["vm"] = server.port
    assert [await utilisation(project, pool) for _ in range(3)] == [[33]] * 3
    world.network.plug_in("127.0.1.1")
    world.network.unplug("vm")
    world.network.plug_in("vm")
    assert (await utilisation(project, pool), world.iap.tunnels, dead.logins) == ([33], 2, 0)


@pytest.mark.parametrize(
    ("allowed", "fix"), [(False, "iap.tunnelResourceAccessor"), (True, "35.235.240.0/20")]
)
async def test_a_tunnel_that_fails_gives_its_fix(world, lane, pool, allowed, fix):
    private(world, "vm")
    world.iap.allowed = allowed
    assert fix in await utilisation(await lane(gcp=[world.gcp_table(connect="iap")]), pool)


async def test_a_private_vm_is_reached_at_its_internal_address(world, project, pool):
    server = world.network.add("127.0.1.9", 44)
    private(world, "vm")
    world.gcp.attributes["vm"]["hostkeys/ssh-ed25519"] = server.public_key.split()[1]
    assert (await utilisation(project, pool), world.iap.tunnels) == ([44], 0)


async def test_another_machine_at_the_internal_address_is_never_taken_for_the_vm(world, project, pool, pins):
    stranger = world.network.add("127.0.1.9", 0)
    world.network.add("127.0.1.1", 99)
    world.network.unplug("127.0.1.1")
    world.gcp.add_vm("vm", "127.0.1.1", "g2-standard-4")["networkInterfaces"][0]["networkIP"] = "127.0.1.9"
    assert "connection refused" in await utilisation(project, pool)
    world.network.plug_in("127.0.1.1")
    assert await utilisation(project, pool) == [99]
    world.network.unplug("127.0.1.1")
    assert ("Another machine answers" in await utilisation(project, pool), stranger.logins) == (True, 0)


async def test_the_os_login_name_is_asked_for_once(world, project):
    status = {"effectiveInstanceMetadata": {"enableOsloginMetadataValue": True}}
    world.gcp.add_vm("with", "127.0.0.9", resourceStatus=status, labels={"watchdog-idle-ok": "1h30m"})
    world.gcp.add_vm("without", "127.0.0.9")
    for _ in range(2):
        found = (await project.discover()).workloads
    assert [(w.access.shares[0].endpoint.ssh.user, w.idle_ok) for w in found] == [
        ("sa_1234", 5400),
        (None, None),
    ]
    assert sum("loginProfile" in request.path for request in world.gcp.requests) == 1


async def test_forbidden_attributes_are_remarked_on_and_stop_no_sampling(world, project):
    world.gcp.add_vm("a", "127.0.0.9")
    world.gcp.mishaps.extend([world.gcp.answer, error(403, "forbidden", "No")])
    listing = await project.discover()
    assert (bool(listing.workloads[0].access.shares), listing.workloads[0].stated_phase) == (True, None)
    assert "getGuestAttributes" in listing.remarks[0]


async def test_a_throttled_project_is_left_alone_for_a_while(world, project):
    world.gcp.outage = error(403, "rateLimitExceeded", "Quota exceeded")
    world.gcp.requests.clear()
    assert [bool((await project.discover()).errors) for _ in range(5)] == [True] * 5
    assert len(world.gcp.requests) == 1


@pytest.mark.parametrize(
    ("machine_type", "model", "price", "words"),
    [
        ("a3-highgpu-8g", "STANDARD", 88.49, ""),
        ("a3-highgpu-8g", "FLEX_START", 38.32, ", flex-start"),
        ("a3-highgpu-2g", "FLEX_START", 9.58, ", flex-start"),
        ("a3-highgpu-8g", "SPOT", 52.79, ", spot"),
        ("a3-highgpu-8g", "RESERVATION_BOUND", 41.60, ", reservation-bound"),
        ("a3-megagpu-8g", "FLEX_START", 40.32, ", flex-start"),
        ("a3-ultragpu-8g-nolssd", "RESERVATION_BOUND", 59.36, ", reservation-bound"),
        ("a4-highgpu-8g", "FLEX_START", 64.44, ", flex-start"),
        ("a4-highgpu-8g", "SPOT", 39.63, ", spot"),
        ("g2-standard-4", "FLEX_START", 0.7068, ", flex-start"),
        ("g2-standard-4", "SPOT", 0.3181, ", spot"),
    ],
)
async def test_each_provisioning_model_has_its_own_price(world, project, machine_type, model, price, words):
    world.gcp.add_vm("a", "127.0.0.9", machine_type, scheduling={"provisioningModel": model})
    [vm] = (await project.discover()).workloads
    assert (vm.usd_per_hour, vm.place) == (price, f"GCP us-central1-a{words}")
    assert vm.billing == ("reserved" if model == "RESERVATION_BOUND" else "running")


@pytest.mark.parametrize(
    ("labels", "owner"),
    [
        ({"owner": "dstack", "dstack_user": "ada"}, "ada"),
        ({"owner": "dstack"}, None),
        ({"owner": "dstack", "user": "bo"}, "bo"),
        ({"owner": "ml", "user": "bo"}, "ml"),
    ],
)
async def test_the_owner_is_a_person_and_not_dstack(world, project, labels, owner):
    world.gcp.add_vm("a", "127.0.0.9", labels=labels)
    assert (await project.discover()).workloads[0].owner == owner


async def test_a_refusal_of_partial_success_keeps_the_mask_that_leaves_metadata_out(world, lane):
    project = await lane(gcp=[world.gcp_table(run_prefix_key="")])

    def strict(request):
        refused = "returnPartialSuccess" in request.query
        return error(400, "invalid", "Unknown name") if refused else world.gcp.answer(request)

    world.gcp.outage = strict
    assert [(await project.discover()).errors for _ in range(2)] == [{}, {}]
    masks = [request.query["fields"] for request in world.gcp.requests if request.method == "GET"]
    assert ["metadata" in mask for mask in masks] == [False] * 3


@pytest.mark.parametrize(
    ("page", "scope"),
    [
        ({"unreachables": ["zones/us-east1-b"]}, "us-east1-b"),
        (
            {"unreachables": ["https://www.googleapis.com/compute/v1/projects/p/zones/us-east1-b"]},
            "us-east1-b",
        ),
        ({"unreachables": ["regions/us-east1"]}, "*"),
        ({"unreachables": ["us-east1"]}, "*"),
        ({"items": {"zones/us-east1-b": {"warning": {"code": "PARTIAL_SUCCESS"}}}}, "us-east1-b"),
    ],
)
async def test_what_google_could_not_reach_is_unseen_however_it_is_named(world, project, page, scope):
    world.gcp.outage = Reply(200, page)
    assert list((await project.discover()).errors) == [scope]


async def test_attributes_that_were_turned_off_are_stale_and_not_read(world, project):
    status = {"effectiveInstanceMetadata": {"enableGuestAttributesMetadataValue": False}}
    world.gcp.add_vm("a", "127.0.0.9", resourceStatus=status)
    world.gcp.attributes["a"] |= {"eps/phase": "upload", "hostkeys/ssh-ed25519": "AAAA"}
    [vm] = (await project.discover()).workloads
    assert (vm.stated_phase, vm.access.shares[0].endpoint.host_keys) == ("", ())


async def test_a_tunnel_may_take_longer_to_open_than_a_login_may(world, lane, pool):
    private(world, "vm")
    world.iap.ports["vm"], world.iap.delay = world.network.add("vm", 33).port, 3.2
    project = await lane(gcp=[world.gcp_table(connect="iap", ssh={"timeout": "3s"})])
    assert await utilisation(project, pool) == [33]


async def test_a_tunnel_that_never_opens_is_given_up(world, lane, pool, monkeypatch):
    monkeypatch.setattr(iap, "OPEN_SECONDS", 0.3)
    private(world, "vm")
    world.iap.delay = 2
    said = await utilisation(await lane(gcp=[world.gcp_table(connect="iap")]), pool)
    assert "IAP opened no tunnel within 0.3 s; allow 35.235.240.0/20" in said
