"""The AWS lane against moto's server."""

import pytest

from tests.lanes.conftest import lane  # noqa: F401
from watchdog.lanes.aws import instance_types
from watchdog.lanes.aws.account import Account
from watchdog.lanes.aws.settings import AwsTable
from watchdog.transport.allowed import NotAllowed

pytestmark = pytest.mark.xdist_group("moto")


@pytest.fixture
def account(world, lane, moto):  # noqa: F811
    return lambda **keys: lane(aws=[moto.table(world.folder, **keys)])


async def test_a_fleet_in_two_regions(moto, account):
    moto.launch("trio", "g5.12xlarge", count=3, tags={"owner": "dstack", "dstack_user": "ana"})
    moto.launch("spot", "g5.xlarge", region="eu-west-1", InstanceMarketOptions={"MarketType": "spot"})
    moto.launch("node", tags={"eks:cluster-name": "prod"})
    for kind in ("m5.large", "trn3.48xlarge"):
        moto.launch(kind, kind)
    moto.client().stop_instances(InstanceIds=moto.launch("parked"))
    listing = await (await account(regions=["us-east-1", "eu-west-1"])).discover()
    assert [(w.name, w.place, w.owner, w.gpu_count, w.usd_per_hour) for w in listing.workloads] == [
        ("spot", "AWS eu-west-1a, spot", None, 1, 0.00001),
        *[("trio", "AWS us-east-1a", "ana", 4, 5.672)] * 3,
    ]
    assert (listing.errors, len(listing.halted), len(listing.remarks)) == ({}, 1, 1)
    assert "start-up-secret" not in repr(listing)


async def test_the_table_of_types_agrees_with_motos_copy_of_amazons(world, moto):
    account = Account(AwsTable.model_construct(**moto.table(world.folder)))
    [ec2] = await account.regions()
    theirs = {each["InstanceType"] for each in moto.client().describe_instance_types()["InstanceTypes"]}
    ours = [f"{family}.{size}" for family, (_, sizes) in instance_types._FAMILIES.items() for size in sizes]
    shared = [name for name in ours if name in theirs]
    for name in shared:
        described, known = (
            instance_types.described_gpus(await ec2.instance_type(name)),
            instance_types.known_gpus(name),
        )
        assert (name, described.number, described.model.replace("Server ", "")) == (name, *known)
    assert (len(shared) > 50, "us-east-1" in await ec2.region_names()) == (True, True)
    await account.aclose()


async def test_an_action_that_moto_would_obey_by_get_never_reaches_it(moto, account):
    [key] = moto.launch("a")
    source = await account()
    [ec2] = await source.lane.account.regions()
    with pytest.raises(NotAllowed):
        await ec2._ask("TerminateInstances", {"InstanceId.1": key})
    assert [each.provider_id for each in (await source.discover()).workloads] == [key]
