"""The AWS lane against our own stand-in. tests/real/test_moto.py has it against moto."""

import importlib.util
from email.utils import formatdate

import anyio
import pytest

from tests.support.refusing import refuse_our_key
from tests.support.sampling import sweep
from tests.support.standins.ec2 import Ec2, document, error
from watchdog.demo.server import Reply
from watchdog.errors import ConfigError, WatchdogError
from watchdog.lanes.aws import api, lookups, refusals, spec
from watchdog.lanes.aws import lane as aws_lane
from watchdog.model import EVERYTHING
from watchdog.plugins import load_config
from watchdog.transport import http

BOTH = ["us-east-1", "eu-west-1"]
DENIED = error(403, "UnauthorizedOperation")


@pytest.fixture
def ec2(monkeypatch):
    monkeypatch.setattr(http, "_RETRY_WAITS", (0, 0))
    with Ec2() as ec2:
        yield ec2
    assert ec2.violations == []


@pytest.fixture
def account(world, lane, ec2):
    return lambda **keys: lane(aws=[ec2.table(world.folder, **keys)])


async def listing_of(account, **keys):
    return await (await account(**keys)).discover()


async def test_an_instance(ec2, account):
    key = ec2.add("train <&>", tags={"owner": "dstack", "dstack_user": "ana", "watchdog-idle-ok": "2h", "x": ""})["instanceId"]  # fmt: skip
    [found] = (await listing_of(account, name="lab")).workloads
    assert (found.id, found.name, found.scope) == (f"aws:{key}:1767323045", "train <&>", "us-east-1")
    assert (found.gpu_count, found.gpu_type, found.usd_per_hour) == (8, "H100", 55.04)
    assert (found.price_is_estimate, found.billing, found.place) == (True, "running", "AWS lab us-east-1a")
    assert (found.owner, found.idle_ok, found.labels["x"]) == ("ana", 7200, "")
    assert found.link == (
        f"https://us-east-1.console.aws.amazon.com/ec2/home?region=us-east-1#InstanceDetails:instanceId={key}"
    )
    endpoint = found.access.shares[0].endpoint
    assert (endpoint.ssh.user, endpoint.host, endpoint.identity) == ("ubuntu", "127.0.0.1", f"aws:{key}")


async def test_every_page_but_only_live_instances_with_nvidia_gpus(ec2, account):
    ec2.page_size = 2
    ec2.gpus |= {
        "trn3.48xlarge": {"name": "Trainium3", "manufacturer": "AWS", "count": 16},
        "p7.96xlarge": {"name": "R100", "manufacturer": "NVIDIA", "count": 4},
        "g8f.large": {"name": "L5", "manufacturer": "NVIDIA", "count": 0, "logicalGpuCount": 1},
    }
    for kind in (*ec2.gpus, "g4ad.xlarge", "g5.12xlarge", "g5.16xlarge", "g6f.large", "p5e.48xlarge"):
        ec2.add(kind, kind)
    for state in ("pending", "new-word", "stopping", "stopped", "shutting-down", "terminated"):
        ec2.add(state, "g5.xlarge", state)
    ec2.mishaps.append(document("DescribeInstances", reservationSet=[], nextToken="a/b+=0"))
    source = await account()
    listing = await source.discover()
    assert [(w.name, w.gpu_count, w.gpu_type, w.usd_per_hour, w.stage) for w in listing.workloads] == [
        ("p7.96xlarge", 4, "R100", None, "running"),
        ("g8f.large", 1, "L5", None, "running"),
        ("g5.12xlarge", 4, "A10G", 5.672, "running"),
        ("g5.16xlarge", 1, "A10G", 4.096, "running"),
        ("g6f.large", 1, "L4", 0.202, "running"),
        ("p5e.48xlarge", 8, "H200", None, "running"),
        ("pending", 1, "A10G", 1.006, "booting"),
        ("new-word", 1, "A10G", 1.006, "running"),
    ]
    assert (len(listing.halted), listing.errors, listing.remarks) == (4, {}, ())
    assert (await source.discover(), len(ec2.asked("DescribeInstanceTypes"))) == (listing, 4)


async def test_a_type_that_cannot_be_asked_about_is_judged_by_its_name(ec2, account):
    ec2.failing["DescribeInstanceTypes"] = DENIED
    ec2.add("new", "p7.96xlarge"), ec2.add("cpu", "m5.large")
    listing = await listing_of(account)
    assert ([(each.name, each.gpu_count) for each in listing.workloads], listing.errors) == (
        [("new", None)],
        {},
    )
    assert ["Allow ec2:DescribeInstanceTypes" in remark for remark in listing.remarks] == [True]


async def test_a_spot_instance_has_the_newest_price_of_its_zone_for_an_hour(ec2, account):
    ec2.add("a", instanceLifecycle="spot"), ec2.add("b", instanceLifecycle="spot")
    ec2.spot_prices = [
        ("p5.48xlarge", "us-east-1a", "19.000000", "2026-01-01T00:00:00.000Z"),
        ("p5.48xlarge", "us-east-1a", "21.500000", "2026-01-02T00:00:00.000Z"),
        ("p5.48xlarge", "us-east-1b", "30.000000", "2026-01-03T00:00:00.000Z"),
    ]
    source = await account()
    for _ in range(2):
        found = (await source.discover()).workloads[1]
        assert (found.usd_per_hour, found.price_is_estimate, found.place) == (
            21.5,
            False,
            "AWS us-east-1a, spot",
        )
    assert [query["ProductDescription.1"] for query in ec2.asked("DescribeSpotPriceHistory")] == [
        "Linux/UNIX"
    ]


async def test_a_spot_price_that_cannot_be_read_is_the_last_one_or_none(ec2, account, monkeypatch):
    monkeypatch.setattr(lookups, "_FRESH_SECONDS", 0)
    ec2.add("a", instanceLifecycle="spot")
    ec2.spot_prices = [("p5.48xlarge", "us-east-1a", "19", "2026-01-01T00:00:00Z")]
    source = await account()
    await source.discover()
    ec2.failing["DescribeSpotPriceHistory"] = DENIED
    ec2.add("b", "g5.xlarge", instanceLifecycle="spot")
    listing = await source.discover()
    assert ([each.usd_per_hour for each in listing.workloads], listing.errors) == ([19, None], {})
    [remark] = listing.remarks
    assert listing.workloads[0].price_is_estimate
    assert (
        remark.startswith("a, b: the spot price cannot be read") and "ec2:DescribeSpotPriceHistory" in remark
    )


async def test_after_a_slow_failure_no_other_price_is_asked_for(ec2, account, monkeypatch):
    monkeypatch.setattr(lookups, "_SLOW_SECONDS", 0)
    ec2.failing["DescribeSpotPriceHistory"] = DENIED
    for kind in ("g5.xlarge", "g6.xlarge"):
        ec2.add(kind, kind, instanceLifecycle="spot")
    [remark] = (await listing_of(account)).remarks
    assert (remark.startswith("g5.xlarge, g6.xlarge: "), len(ec2.asked("DescribeSpotPriceHistory"))) == (
        True,
        1,
    )


async def test_a_capacity_block_is_prepaid_and_ends_half_an_hour_early(ec2, account):
    ec2.add("block", instanceLifecycle="capacity-block", capacityReservationId="cr-1")
    ec2.add("reserved", capacityReservationId="cr-2")
    ec2.reservations = [{"capacityReservationId": "cr-1", "endDate": "2026-01-02T03:34:05.000Z"}]
    assert [(each.billing, each.deadline, each.place) for each in (await listing_of(account)).workloads] == [
        ("prepaid", 1767323045, "AWS us-east-1a, Capacity Block"),
        ("reserved", None, "AWS us-east-1a"),
    ]


@pytest.mark.parametrize(
    ("marks", "said"),
    [
        ({"tags": {"kubernetes.io/cluster/prod": "owned"}}, "EKS cluster prod are left to a [[kubernetes]]"),
        ({"tags": {"aws:eks:cluster-name": "prod"}}, "EKS cluster prod"),
        ({"tags": {"karpenter.sh/nodepool": "gpus"}}, "of EKS are left"),
        ({"operator": {"managed": True, "principal": "eks.amazonaws.com"}}, "of EKS are left"),
        ({"tags": {"parallelcluster:cluster-name": "hpc"}}, "ParallelCluster hpc are left to a [[slurm]]"),
        ({"tags": {"AWSBatchServiceTag": "batch"}}, "no lane watches its jobs"),
    ],
)
async def test_a_clusters_nodes_are_left_out_and_that_is_said_once(ec2, account, marks, said):
    ec2.add("a", **marks), ec2.add("b", **marks)
    ec2.add("cpu", "m5.large", tags={"eks:cluster-name": "no-gpus"})
    ec2.add("scaled", tags={"aws:autoscaling:groupName": "g"})
    ec2.add("head", tags={"parallelcluster:cluster-name": "hpc", "parallelcluster:node-type": "HeadNode"})
    listing = await listing_of(account)
    assert [each.name for each in listing.workloads] == ["scaled", "head"]
    assert [said in remark and "watch_cluster_nodes" in remark for remark in listing.remarks] == [True]
    everything = await listing_of(account, watch_cluster_nodes=True)
    assert (len(everything.workloads), everything.remarks) == (4, ())


async def test_what_lets_no_probe_in_is_kept_and_says_why(ec2, account):
    ec2.add("a", platform="windows")
    ec2.add("b", operator={"managed": True, "principal": "ecs.amazonaws.com"})
    windows, managed = (each.access.obstacle for each in (await listing_of(account)).workloads)
    assert ("runs Windows" in windows, "run by ecs.amazonaws.com" in managed) == (True, True)


@pytest.mark.parametrize(
    ("tags", "owner"), [({"createdby": "ada", "owner": "bo"}, "ada"), ({"Owner": "bo"}, "bo"), ({}, None)]
)
async def test_the_owner_tag_outranks_the_usual_ones(ec2, account, tags, owner):
    row = ec2.add(None, tags=tags)
    [found] = (await listing_of(account, owner_tag="CreatedBy")).workloads
    assert (found.name, found.owner) == (row["instanceId"], owner)


@pytest.mark.parametrize(
    ("connect", "addresses", "routes"),
    [
        ("auto", {}, ["127.0.0.1", "127.0.0.2?"]),
        ("auto", {"ipAddress": None}, ["127.0.0.2?", "127.0.0.2"]),
        ("auto", {"ipAddress": None, "ipv6Address": "::1"}, ["::1", "127.0.0.2?", "127.0.0.2"]),
        ("internal", {}, ["127.0.0.2"]),
        ("external", {}, ["127.0.0.1"]),
        ("external", {"ipAddress": None}, []),
    ],
)
async def test_the_ways_in(ec2, account, connect, addresses, routes):
    """A question mark is an address that is tried only once the host key is known."""
    ec2.add("a", **addresses)
    access = (await listing_of(account, connect=connect)).workloads[0].access
    assert [r.address + "?" * r.guess for share in access.shares for r in share.endpoint.routes] == routes
    assert bool(access.obstacle) == (not routes)


@pytest.mark.parametrize(("tag", "user"), [("ec2-user", "ec2-user"), ("-oProxyCommand=x", "watchdog")])
async def test_a_tag_can_name_the_user_and_a_refusal_says_so(world, ec2, account, pool, tag, user):
    ec2.add("a", tags={"watchdog-ssh-user": tag})
    ssh = {"user": "watchdog", "port": refuse_our_key(world.network.add("a", 0)).port}
    [sample] = await sweep(pool, *(await listing_of(account, ssh=ssh)).workloads)
    assert f"for user {user}. The user depends on the image" in sample.problem


async def test_a_restart_is_a_new_run_with_the_same_pin_and_a_new_instance_has_its_own(
    world, ec2, account, pool
):
    row = ec2.add("a")
    source = await account(connect="external", ssh={"port": world.network.add("a", 7).port})

    async def look():
        [found] = (await source.discover()).workloads
        [sample] = await sweep(pool, found)
        return found.id, sample.problem or sample.gpus[0].util

    first, util = await look()
    row |= {"launchTime": "2026-02-01T00:00:00.000Z", "ipAddress": "127.0.0.3"}
    world.network.unplug("a")
    world.network.plug_in("a", new_key=True)
    second, problem = await look()
    assert (util, first != second, "has changed" in problem) == (7, True, True)
    row["instanceId"] = "i-new"
    assert (await look())[1] == 7


async def test_a_region_that_is_down_hides_only_itself_and_is_named(ec2, account):
    ec2.add("us"), ec2.add("eu", zone="eu-west-1b")
    ec2.failing["eu-west-1"] = error(500, "InternalError", "An internal error has occurred")
    listing = await listing_of(account, regions=[*BOTH, "af-south-1", "me-south-1"])
    assert ([each.name for each in listing.workloads], listing.hides("us-east-1", "aws:x")) == (["us"], False)
    assert listing.errors.keys() == {"eu-west-1", "af-south-1", "me-south-1"}
    assert listing.errors["eu-west-1"].startswith("eu-west-1: AWS answered 500 (InternalError). An internal")
    assert listing.errors["af-south-1"].startswith("af-south-1, me-south-1: AWS answered 401")


async def test_a_region_that_hangs_hides_only_itself(ec2, account, monkeypatch):
    async def instances(self):
        if self.region == "eu-west-1":
            await anyio.sleep_forever()
        return [], {}

    monkeypatch.setattr(aws_lane, "REGION_SECONDS", 0.01)
    monkeypatch.setattr(api.Ec2, "instances", instances)
    assert list((await listing_of(account, regions=BOTH)).errors) == ["eu-west-1"]


async def test_a_star_is_every_enabled_region(ec2, account):
    ec2.add("us"), ec2.add("eu", zone="eu-west-1b")
    ec2.mishaps.append(DENIED)
    source = await account(regions=["*"])
    assert "Allow ec2:DescribeRegions" in (await source.discover()).errors[EVERYTHING]
    for _ in range(2):
        assert [each.scope for each in (await source.discover()).workloads] == ["eu-west-1", "us-east-1"]
    assert len(ec2.asked("DescribeRegions")) == 2


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(401, "AuthFailure"), "The key is wrong or disabled, or this region is not enabled"),
        (DENIED, "Allow ec2:DescribeInstances on all resources"),
        (DENIED, "list only the others in regions"),
        (error(400, "RequestExpired"), "have expired"),
        (error(503, "RequestLimitExceeded"), "throttling"),
        (error(400, "InvalidInstanceID.NotFound", "It does not exist"), "It does not exist."),
        (Reply(502, b"<html>"), "status page"),
        (Reply(200, b"<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>"), "Check api_url"),
        (Reply(200, document("DescribeInstances", reservationSet=[]).body[:-9]), "Check api_url"),
        (Reply(200, b"<a>" * 5000 + b"</a>" * 5000), "Check api_url"),
        (document("DescribeInstances"), "has no reservationSet"),
        (document("DescribeInstances", reservationSet=["text"]), "unexpected shape"),
        (document("DescribeInstances", reservationSet=[], nextToken="a"), "never came to its last page"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_a_failed_page_is_never_an_empty_or_a_shorter_fleet(ec2, account, reply, said):
    first = document("DescribeInstances", reservationSet=[{"instancesSet": [ec2.add("a")]}], nextToken="a")
    ec2.mishaps.append(first)
    ec2.outage = reply
    listing = await listing_of(account)
    assert (listing.workloads, said in listing.errors[EVERYTHING]) == ((), True)


def test_a_wrong_clock_is_not_taken_for_a_wrong_key():
    response = http.Response(401, {"date": formatdate(1, usegmt=True)}, error(401, "AuthFailure").body)
    assert "This host's clock is" in str(refusals.Refused("DescribeInstances", response))


async def test_a_throttled_region_is_left_alone_for_a_while(ec2, account):
    ec2.outage, source = error(503, "RequestLimitExceeded"), await account()
    await source.discover()
    asked = len(ec2.requests)
    assert ("throttling" in (await source.discover()).errors[EVERYTHING], len(ec2.requests)) == (True, asked)


async def test_a_passing_fault_and_a_refused_parameter_are_ridden_out(ec2, account):
    ec2.add("a")
    ec2.mishaps.extend([error(503, "RequestLimitExceeded"), error(400, "UnknownParameter")])
    assert len((await listing_of(account)).workloads) == 1


async def test_a_malformed_instance_hides_no_other(ec2, account):
    odd = ec2.add("odd", launchTime="yesterday")
    ec2.add("nameless", instanceId=None), ec2.add("fine")
    listing = await listing_of(account)
    assert [each.name for each in listing.workloads] == ["fine"]
    assert list(listing.errors) == [f"aws:{odd['instanceId']}", "us-east-1"]


@pytest.mark.parametrize("renewed", ["token", "secret"])
async def test_credentials_that_were_renewed_on_disk_are_picked_up_at_once(world, ec2, account, renewed):
    ec2.token = "first-session-token"
    source = await account()
    assert (await source.discover()).errors == {}
    setattr(ec2, renewed, "second-value")
    ec2.table(world.folder)
    assert (await source.discover()).errors == {}
    ec2.outage = error(400, "Odd", f"{ec2.token} {ec2.secret}")
    assert "[hidden] [hidden]" in (await source.discover()).errors[EVERYTHING]


def test_each_partition_has_its_own_addresses():
    assert api.endpoint("eu-west-1") == "https://ec2.eu-west-1.amazonaws.com"
    assert api.endpoint("cn-north-1") == "https://ec2.cn-north-1.amazonaws.com.cn"
    assert aws_lane._link("us-gov-west-1", "i-1").startswith("https://console.amazonaws-us-gov.com/")


@pytest.mark.parametrize("regions", [[], ["us-east-1a"], ["example.org/x"], 5])
def test_what_is_no_region_is_refused(world, regions):
    with pytest.raises(ConfigError, match=r"aws\[1\]\.regions.* Write "):
        load_config(world.configure(aws=[{"regions": regions}]))


def test_without_botocore_the_error_says_what_to_install(world, ec2, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    file = world.configure(aws=[ec2.table(world.folder)])
    with pytest.raises(ConfigError, match=r"aws\[1\]: AWS needs botocore.*\[aws\]"):
        load_config(file, lanes=True)
    with pytest.raises(WatchdogError, match="needs botocore"):  # As `doctor` opens it.
        spec.SPEC.open(load_config(file).lanes[0], None)


def test_doctor_names_the_credentials_and_a_permission_that_is_not_yet_missed(world, daemons, ec2):
    ec2.add("a", "g5.xlarge")
    ec2.failing["DescribeSpotPriceHistory"] = DENIED
    world.configure(aws=[ec2.table(world.folder, ssh={"port": world.network.add("a", 0).port})])
    done = daemons.command("doctor")
    assert (done.returncode, done.stderr, done.stdout.count("is not allowed")) == (0, "", 1)
    for line in ("a: its GPUs can be read", "(shared-credentials-file)", "spot instances have no price"):
        assert line in done.stdout


def test_scan_names_an_account_without_a_name_once(world, daemons, ec2):
    ec2.add("node", tags={"eks:cluster-name": "k"})
    ec2.failing["eu-west-1"] = DENIED
    world.configure(aws=[ec2.table(world.folder, regions=BOTH)])
    failure, remark, *_ = daemons.command("scan").stdout.splitlines()
    assert failure.startswith("Cannot list aws: eu-west-1: AWS answered 403")
    assert remark.startswith("aws: the GPU nodes of the EKS cluster k")
