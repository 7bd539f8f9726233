"""The GCP lane and its stand-in, against Google's discovery documents. The stand-in checks each request itself."""

import json

import pytest

from tests.support import discovery
from tests.support.schemas import assumptions, misreadings, violations
from tests.support.standins.gcp import Gcp
from watchdog.demo import gcp as demo
from watchdog.demo.server import Request
from watchdog.lanes.gcp import api, bucket, lane, os_login, provisioning, quota, quota_api

ROOT = "/compute/v1/projects/p"


def enum(schema, field):
    return set(discovery.document("compute")["schemas"][schema]["properties"][field]["enum"])


def test_every_call_is_a_method_of_google_and_every_reply_has_its_shape(world, daemons):
    gcp, run = world.gcp, "gs://results/runs/a"
    gcp.exchanges, gcp.page_size, gcp.unreachable = [], 1, {"us-east1-b"}
    world.network.add("a", 0)
    gcp.add_vm(
        "a",
        "a",
        "n1-standard-8",
        labels={"owner": "ml"},
        guestAccelerators=[{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}],
        metadata={"items": [{"key": "benchmark-run-prefix", "value": run}]},
        scheduling={"provisioningModel": "FLEX_START", "maxRunDuration": {"seconds": "3600"}},
        serviceAccounts=[{"email": "vm@example.org"}],
        resourceStatus={"effectiveInstanceMetadata": {"enableOsloginMetadataValue": True}},
    )
    gcp.add_vm("off", "off", status="TERMINATED")
    gcp.attributes["a"]["eps/phase"] = "train"
    gcp.quotas["global"], gcp.quotas["us-central1"] = {"GPUS_ALL_REGIONS": (1, 8)}, {"NVIDIA_T4_GPUS": (1, 8)}
    for name in ("FAILED", "vm.log", "results/a.json"):
        gcp.upload(f"{run}/{name}", "text")
    world.configure(gcp=[world.gcp_table()])
    for command in (
        ["triage", run],
        ["quota"],
        ["quota", "--machine-type", "g2-none", "--zone", "us-central1-a"],
    ):
        assert json.loads(daemons.command(*command, "--json").stdout)
    good = [(method, reply.body) for method, reply in gcp.exchanges if reply.status in (200, 206)]
    assert {method.id for method, _ in good} == {
        "compute.instances.aggregatedList",
        "compute.instances.getGuestAttributes",
        "compute.machineTypes.get",
        "compute.machineTypes.list",
        "compute.projects.get",
        "compute.regions.list",
        "oslogin.users.getLoginProfile",
        "storage.objects.get",
        "storage.objects.list",
    }
    documents = [(method.reply_schema, body) for method, body in good if not isinstance(body, bytes)]
    assert [fault for schema, body in documents for fault in violations(schema, body)] == []


@pytest.mark.parametrize(
    "path", ["/aggregated/instances", "/zones/z/instances/a/getGuestAttributes", "", "/regions"]
)
def test_the_demo_answers_in_googles_shapes(path):
    with demo.Gcp("p") as gcp:
        gcp.add_vm("a", "127.0.0.1")
        gcp.attributes["a"]["eps/phase"] = "train"
        reply = gcp.answer(Request("GET", ROOT + path, {"queryPath": "eps/"}, {}, b""))
    assert (reply.status, violations(discovery.method_at(ROOT + path).reply_schema, reply.body)) == (200, [])


@pytest.mark.parametrize(
    ("model", "document", "schema", "assumed"),
    [
        (api._Page, "compute", "InstanceAggregatedList", "items"),
        (
            api.Instance,
            "compute",
            "Instance",
            "acceleratorCount acceleratorType id machineType key name status",
        ),
        (api._AttributeReply, "compute", "GuestAttributes", "key"),
        (api._List, "compute", "RegionList", ""),
        (api._List, "compute", "MachineTypeList", ""),
        (quota_api._Scope, "compute", "Project", "metric"),
        (quota_api._Scope, "compute", "Region", "metric"),
        (
            quota_api.MachineType,
            "compute",
            "MachineType",
            "guestAcceleratorCount guestAcceleratorType guestCpus name",
        ),
        (os_login.Profile, "oslogin", "LoginProfile", ""),
        (bucket._Page, "storage", "Objects", "name timeCreated kind"),
    ],
)
def test_each_field_that_is_read_exists_with_that_type(model, document, schema, assumed):
    """Google promises no field at all, so those that a row is refused without are named here."""
    schema = discovery.json_schema(document, schema)
    assert misreadings(model, schema) == []
    assert [path.rpartition(".")[2] for path in assumptions(model, schema)] == assumed.split()


def test_the_mask_keeps_each_field_that_is_read():
    page = discovery.parse_mask(api._FIELDS.format(metadata=",metadata"))
    zone = page["items"]["*"]
    for model, kept in ((api._Page, page), (api._Scope, zone), (api.Instance, zone["instances"])):
        assert {field.alias for field in model.model_fields.values()} <= kept.keys()


def test_each_status_and_provisioning_model_is_one_that_we_have_thought_about():
    live = {"PENDING", "RUNNING", "PENDING_STOP", "REPAIRING"}
    assert {*live, *lane._BOOTING, *lane._HALTED} == enum("Instance", "status")
    assert {"STANDARD", *provisioning._MODELS} == enum("Scheduling", "provisioningModel")


def test_each_gpu_quota_that_compute_reports_is_found_from_its_accelerator():
    tesla = [
        f"tesla-{name}"
        for name in ["k80", "p4", "p4-vws", "p100", "p100-vws", "t4", "t4-vws", "v100", "a100"]
    ]
    metrics = {name for name in enum("Quota", "metric") if "GPUS" in name and "COMMITTED" not in name}
    quotas = {("r", name): quota.Quota("r", name, 1, 0) for name in metrics}
    asked = {
        metric
        for name in (*tesla, "a100-80gb", "l4", "h100-80gb")
        for preemptible in (False, True)
        for _, metric in quota.demands(quota.Size("r-a", "n1", 1, f"nvidia-{name}", 0, preemptible), quotas)
    }
    assert asked ^ metrics == {"NVIDIA_H100_GPUS"}  # Only Cloud Quotas has it, so it is shown as unknown.


@pytest.mark.parametrize(
    ("path", "query", "fault"),
    [
        (f"{ROOT}/aggregated/instances", {"page": "2"}, "has no parameter page"),
        (f"{ROOT}/aggregated/instances", {"maxResults": "all"}, "does not take maxResults=all"),
        (
            f"{ROOT}/aggregated/instances",
            {"fields": "items/*/instances(id,gpus)"},
            "Instance has no field gpus",
        ),
        (f"{ROOT}/zones/US/machineTypes", {}, "does not take zone=US"),
        (f"{ROOT}/instances", {}, f"GET {ROOT}/instances"),
        ("/v1/users/a@b/loginProfile", {}, "needs projectId"),
    ],
)
def test_the_stand_in_notices_a_wrong_request(path, query, fault):
    with Gcp() as gcp:
        gcp.tokens["t"] = []
        gcp.answer(Request("GET", path, query, {"Authorization": "Bearer t"}, b""))
    assert [fault in each for each in gcp.violations] == [True]


def test_a_wrong_reply_or_model_is_noticed():
    schema = discovery.json_schema("compute", "Instance")
    assert len(violations(schema, {"id": 1, "status": "OFF", "scheduling": {"spot": True}})) == 3
    assert misreadings(api.Deadline, discovery.json_schema("compute", "Scheduling")) == [
        "Deadline.terminationTimestamp does not exist"
    ]
