import time

import asyncssh
import pytest

from tests.support.refusing import refuse_our_key
from tests.support.sampling import sweep
from tests.support.standins.gcp import detailed_error

ME = "watchdog@demo-project.iam.gserviceaccount.com"


@pytest.fixture
def ours(world):
    return asyncssh.read_private_key(world.network.key_file).export_public_key().decode().strip()


@pytest.fixture
def look(world, lane, pool):
    """Returns the remarks of a listing, and why its one VM, which refuses our key, cannot be read."""
    refuse_our_key(world.network.add("vm", 0))
    status = {"effectiveInstanceMetadata": {"enableOsloginMetadataValue": True}}
    world.gcp.add_vm("vm", "vm", resourceStatus=status, serviceAccounts=[{"email": "trainer@example.org"}])

    async def look(**ssh):
        project = await lane(gcp=[world.gcp_table(ssh={"key_file": world.network.key_file, **ssh})])
        listing = await project.discover()
        return " ".join(listing.remarks), (await sweep(pool, *listing.workloads))[0].problem

    return look


async def test_with_the_key_in_place_a_refusal_names_all_three_roles(world, look, ours):
    world.gcp.login_profile["sshPublicKeys"]["f2"] = {"key": f"{ours} a comment"}
    world.gcp.login_profile["posixAccounts"].insert(
        0, {"username": "w", "primary": True, "operatingSystemType": "WINDOWS"}
    )
    assert await look() == (
        "",
        f"it refused the SSH key for user sa_1234. The VM uses OS Login. Give {ME} roles/compute.osLogin, "
        "roles/iam.serviceAccountUser on trainer@example.org and, if it is from another organisation, "
        "roles/compute.osLoginExternalUser.",
    )
    assert [each.query for each in world.gcp.requests if "loginProfile" in each.path] == [
        {"projectId": "demo-project"}
    ]


@pytest.mark.parametrize("state", ["is not in", "has expired in"])
async def test_a_key_that_the_profile_lacks_comes_with_the_command_that_adds_it(world, look, ours, state):
    if "expired" in state:
        expiry = str(int((time.time() - 60) * 1e6))
        world.gcp.login_profile["sshPublicKeys"]["f2"] = {"key": ours, "expirationTimeUsec": expiry}
    for said in await look():
        assert f"our SSH key {state} the OS Login profile of {ME}" in said
        assert f"--project=demo-project --impersonate-service-account={ME}" in said


async def test_an_account_that_has_no_profile_yet(world, look):
    world.gcp.login_profile = {"name": "1234"}
    assert ["has no account yet. Adding its SSH key" in said for said in await look()] == [True, True]


async def test_a_user_from_metadata_is_said_not_to_count(look):
    assert (
        "for user watchdog. The VM uses OS Login. Keys in metadata do not count"
        in (await look(user="watchdog"))[1]
    )


async def test_a_disabled_api_is_named(world, look):
    disabled = detailed_error("It has not been used in project 1", "SERVICE_DISABLED")
    world.gcp.outage = lambda request: (
        disabled if "loginProfile" in request.path else world.gcp.answer(request)
    )
    assert "Enable the Cloud OS Login API" in (await look())[0]
