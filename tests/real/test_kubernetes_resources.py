"""The ways in which clusters name, cut up, share and queue for their GPUs, on a real API server."""

import json

import pytest

from tests.support.kubernetes import DRA, KUEUE
from tests.support.waiting import until
from watchdog.policy.placement import Stocks, blocked
from watchdog.reports import capacity

pytestmark = pytest.mark.xdist_group("kubernetes")

GPU = "nvidia.com/gpu"
GKE = "cloud.google.com/gke-"
HAMI_NODE = {"hami.io/node-nvidia-register": '[{"id":"GPU-1-a","count":10,"devmem":15360}]'}
HAMI_POD = {"annotations": {"hami.io/vgpu-devices-allocated": "GPU-1-a,NVIDIA,3000,30:;"}}


@pytest.fixture
def bare(api_server):
    api_server.clear()
    return api_server


def summary(listing):
    """Each pod's GPUs and what keeps it from being sampled; then total, free and free_whole."""
    report = capacity.now("kubernetes", "k", listing, {})
    pods = [(each.gpu_count, each.access.barrier and each.access.barrier.cause) for each in listing.workloads]
    return pods, report["total"], report["free"], report["free_whole"]


WHOLE, SLICED, SHARED = ([(2, None)], 8, 6, 6), ([(2, None)], 8, 6, 0), ([(2, "shared")], 8, 6, 0)


@pytest.mark.parametrize(
    ("resource", "labels", "expected"),
    [
        ("nvidia.com/A100", {}, WHOLE),
        ("nvidia.com/h100-ib", {}, WHOLE),
        ("nvidia.com/big-ones", {}, WHOLE),
        ("nvidia.com/TU104GL_TESLA_T4", {}, WHOLE),
        ("nvidia.com/A100.shared", {}, SHARED),
        ("nvidia.com/mig-1g.5gb.shared", {}, SHARED),
        ("nvidia.com/mig-1c.3g.20gb", {}, SLICED),
        ("nvidia.com/mig-1g.10gb.me", {}, SLICED),
        ("nvidia.com/mig-small", {}, SLICED),
        ("nvidia.com/small", {"nvidia.com/small.product": "A100-MIG-1g.5gb"}, SLICED),
        (GPU, {f"{GPU}.product": "A100-SXM4-40GB-MIG-1g.5gb", f"{GPU}.count": "8"}, SLICED),
        (GPU, {f"{GKE}gpu-partition-size": "1g.5gb"}, SLICED),
        (
            GPU,
            {"nvidia.com/mig.strategy": "single", f"{GPU}.sharing-strategy": "none", f"{GPU}.replicas": "1"},
            WHOLE,
        ),
        (GPU, {f"{GPU}.replicas": "4", f"{GPU}.count": "8"}, WHOLE),
        (GPU, {f"{GPU}.replicas": "4", f"{GPU}.product": "Tesla-T4-SHARED"}, SHARED),
        (GPU, {f"{GPU}.replicas": "4"}, SHARED),
        (GPU, {f"{GPU}.replicas": "1", f"{GPU}.count": "2"}, SHARED),
        (GPU, {f"{GPU}.sharing-strategy": "mps"}, SHARED),
        (GPU, {f"{GKE}gpu-sharing-strategy": "time-sharing"}, SHARED),
        (GPU, {f"{GKE}max-shared-clients-per-gpu": "4"}, SHARED),
        (GPU, {"karpenter.k8s.aws/instance-gpu-count": "1"}, SHARED),
        ("nvidia.com/mig-1g.5gb", {"nvidia.com/mig-1g.5gb.replicas": "2"}, SHARED),
    ],
)
async def test_what_a_nodes_resource_is(bare, tmp_path, resource, labels, expected):
    bare.add_node("n", 8, labels, resource)
    bare.add_pod("ml", "train", "n", {resource: 2})
    listing = await bare.discover(tmp_path)
    assert (summary(listing), listing.remarks) == (expected, ())


async def test_whole_cards_beside_replicas_stay_whole(bare, tmp_path):
    bare.add_node("n", 2, {f"{GPU}.replicas": "4"}, also={f"{GPU}.shared": "8"})
    bare.add_pod("ml", "a", "n", 1)
    bare.add_pod("ml", "b", "n", {f"{GPU}.shared": 1})
    assert summary(await bare.discover(tmp_path)) == ([(1, None), (1, "shared")], 10, 8, 1)


@pytest.mark.parametrize(
    ("node", "limits", "metadata", "expected"),
    [
        (
            None,
            {GPU: 1, f"{GPU}mem": 3000, f"{GPU}cores": 30, "nvidia.com/priority": 1},
            None,
            ([(1, "shared")], 10, 9, 0),
        ),
        (HAMI_NODE, {GPU: 1}, None, ([(1, "shared")], 10, 9, 0)),
        (None, {GPU: 1}, HAMI_POD, ([(1, "shared")], 10, 9, 0)),
        (None, {f"{GPU}mem": "3k"}, HAMI_POD, ([(1, "shared")], 10, 9, 0)),
        (HAMI_NODE, {f"{GPU}mem-percentage": 50}, None, ([], 10, 10, 0)),
        (
            None,
            {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 3000},
            None,
            ([(None, "shared")], 10, 10, 0),
        ),
        (None, {"aliyun.com/gpu-mem": "3Gi"}, None, ([(None, "shared")], 10, 10, 0)),
    ],
)
async def test_portions_of_a_card(bare, tmp_path, node, limits, metadata, expected):
    bare.add_node("n", 10, annotations=node)
    bare.add_pod("ml", "part", "n", limits, metadata=metadata)
    assert summary(await bare.discover(tmp_path)) == expected


def test_network_cards_are_no_gpus_and_what_is_not_recognised_is_said(world, daemons, bare):
    others = {"nvidia.com/hostdev": "8", "nvidia.com/rdma_p0": "8", "nvidia.com/fabric-a": "8"}
    bare.add_node("n", 8, also=others)
    bare.add_node("amd", 4, resource="amd.com/gpu")
    bare.add_pod("ml", "train", "n", {GPU: 2} | others)
    bare.add_pod("ml", "storage", "n", {"nvidia.com/hostdev": 1})
    bare.add_pod("ml", "radeon", "amd", {"amd.com/gpu": 1})
    world.configure(kubernetes=[{"kubeconfig": bare.kubeconfig(world.folder), "usd_per_gpu_hour": 2}])
    rows = json.loads(daemons.command("scan", "--json").stdout)["workloads"]
    assert {
        row["name"]: (row["gpu_count"], row["usd_per_hour"], "amd.com/gpu" in row["reason"]) for row in rows
    } == {
        "train": (2, 4, False),
        "radeon": (None, None, True),
    }
    for command in ("scan", "capacity"):
        assert (
            "neither counted nor sampled: amd.com/gpu, nvidia.com/fabric-a."
            in daemons.command(command).stdout
        )


def claim(k8s, pod, name, device, driver="gpu.nvidia.com"):
    path, about = f"{DRA}/namespaces/ml/resourceclaims", pod["metadata"]
    request = {"name": "r", "exactly": {"deviceClassName": driver}}
    k8s.create(path, {"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}})
    results = [{"request": "r", "driver": driver, "pool": "n", "device": device}]
    users = [{"resource": "pods", "name": about["name"], "uid": about["uid"]}]
    k8s.set_status(f"{path}/{name}", {"allocation": {"devices": {"results": results}}, "reservedFor": users})


@pytest.mark.parametrize("resource", [GPU, "deviceclass.resource.kubernetes.io/gpu.nvidia.com"])
async def test_a_gpu_that_is_asked_for_one_way_and_given_another_counts_once(bare, tmp_path, resource):
    bare.add_node("n", 0)
    pool = {"name": "n", "generation": 1, "resourceSliceCount": 1}
    spec = {
        "driver": "gpu.nvidia.com",
        "nodeName": "n",
        "pool": pool,
        "devices": [{"name": f"gpu-{n}"} for n in range(4)],
    }
    bare.create(f"{DRA}/resourceslices", {"metadata": {"name": "n"}, "spec": spec})
    claim(bare, bare.add_pod("ml", "plain", "n", {resource: 1}), "made", "gpu-0")
    mapping = {"containerName": "main", "resourceName": resource, "requestName": "r"}
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "made", "requestMappings": [mapping]}}
    bare.set_status("/api/v1/namespaces/ml/pods/plain", status)
    assert summary(await bare.discover(tmp_path)) == ([(1, None)], 4, 3, 3)
    assert summary(await bare.discover(tmp_path, token="least-token")) == ([(1, None)], 1, 0, 0)
    for name, driver in (("own", "gpu.nvidia.com"), ("radeon", "gpu.amd.com")):
        pod = bare.add_pod("ml", name, "n", 0, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])
        claim(bare, pod, name, "gpu-1", driver)
    bare.add_pod("ml", "next", "", {resource: 4})
    listing = await bare.discover(tmp_path)
    assert summary(listing) == ([(1, None), (1, None), (None, "unsampled")], 4, 2, 2)
    assert Stocks(listing.cluster).open_to(*listing.cluster.waiting) == [("n", "claimed")]


def template(gpus):
    main = {"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}}
    return {"spec": {"restartPolicy": "Never", "containers": [main]}}


def add_job(k8s, name, gpus, queued=True, **spec):
    labels = {"kueue.x-k8s.io/queue-name": "team"} if queued else {}
    body = {
        "metadata": {"name": name, "labels": labels},
        "spec": {"suspend": True, "template": template(gpus), **spec},
    }
    return k8s.create("/apis/batch/v1/namespaces/ml/jobs", body)["metadata"]["uid"]


def waiting(listing):
    return {each.name: (each.gpus, each.per_node) for each in listing.cluster.waiting}


async def test_work_that_kueue_holds_back_is_waiting(k8s, tmp_path):
    k8s.add_pod("ml", "holder", "gpu1", 4)
    managed = {"labels": {"kueue.x-k8s.io/managed": "true"}}
    k8s.add_pod(
        "ml", "gated", "", 4, metadata=managed, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]
    )
    k8s.add_pod("ml", "other-gate", "", 4, schedulingGates=[{"name": "example.org/later"}])
    add_job(k8s, "queued", 4)
    add_job(k8s, "wide", 2, parallelism=5, completions=2)
    add_job(k8s, "paused", 4, queued=False)
    add_job(k8s, "admitted", 4, suspend=False)
    add_job(k8s, "cpu", 0)
    listing = await k8s.discover(tmp_path)
    assert (waiting(listing), listing.remarks) == ({"gated": (4, 4), "queued": (4, 4), "wide": (4, 2)}, ())
    assert len(blocked(listing.cluster, listing.workloads, 1e12, 60)[0]) == 3
    listing = await k8s.discover(tmp_path, token="least-token")
    assert (list(waiting(listing)), listing.errors, "Kueue" in listing.remarks[0]) == (["gated"], {}, True)


async def test_kueues_own_workloads_speak_for_any_kind_of_job(k8s, tmp_path):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "kueue.x-k8s.io",
        "scope": "Namespaced",
        "names": {"plural": "workloads", "kind": "Workload"},
        "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
    }
    k8s.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        {"metadata": {"name": "workloads.kueue.x-k8s.io"}, "spec": spec},
    )
    until(lambda: k8s.admin.get(f"{KUEUE}/workloads").is_success)
    gated = k8s.add_pod("ml", "gated", "", 1, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    reserved = {"conditions": [{"type": "QuotaReserved", "status": "True"}]}
    for kind, name, uid, active, status in (
        ("RayJob", "ray", "1", True, {}),
        ("RayJob", "running", "2", True, reserved),
        ("Job", "job", add_job(k8s, "job", 1, parallelism=3), True, {}),
        ("Job", "stopped", add_job(k8s, "stopped", 1), False, {}),
        ("Pod", "gated", gated["metadata"]["uid"], True, {}),
    ):
        owner = {"apiVersion": "v1", "kind": kind, "name": name, "uid": uid}
        sets = [{"count": 1, "template": template(0)}, {"count": 3, "template": template(1)}]
        body = {"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "Workload", "status": status}
        body |= {
            "metadata": {"name": f"w-{name}", "ownerReferences": [owner]},
            "spec": {"active": active, "podSets": sets},
        }
        k8s.create(f"{KUEUE}/namespaces/ml/workloads", body)
    found = (await k8s.discover(tmp_path)).cluster.waiting
    assert sorted((each.name, each.gpus) for each in found) == [("gated", 1), ("job", 3), ("ray", 3)]
