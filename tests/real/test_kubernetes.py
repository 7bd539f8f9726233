import base64
import json
import signal
import subprocess

import pytest

from tests.support.daemon import QUICK
from tests.support.kubernetes import DRA
from tests.support.prometheus import Exporter, Prometheus
from watchdog.demo.machine import write_program
from watchdog.demo.world import COMMAND
from watchdog.errors import WatchdogError
from watchdog.lanes.kubernetes.lane import KubernetesLane
from watchdog.lanes.kubernetes.spec import KubernetesTable
from watchdog.policy.placement import Stocks
from watchdog.reports import capacity
from watchdog.transport import kubeconfig

pytestmark = pytest.mark.xdist_group("kubernetes")


def test_idle_pods_are_judged_through_prometheus_and_named_as_in_the_way(world, daemons, k8s):
    k8s.add_pod("ml", "notebook", "gpu1", 2)
    k8s.add_pod("ml", "train", "gpu1", 2)
    k8s.add_pod("ml", "finished", "gpu1", 4, phase="Succeeded")
    k8s.add_pod("ci", "nightly", "", 2)
    # Prometheus's own pod label clashes with the exporter's, which becomes exported_pod.
    with (
        Exporter() as exporter,
        Prometheus(world.folder / "p", exporter, labels="{pod: dcgm-1, namespace: monitoring}") as prometheus,
    ):
        exporter.cards = {
            ("gpu1", n): {"util": 90 * (n > 1), "namespace": "ml", "pod": "train" if n > 1 else "notebook"}
            for n in range(4)
        }
        prometheus.until_scraped()
        cluster = {
            "name": "lab",
            "kubeconfig": k8s.kubeconfig(world.folder),
            "prometheus_url": prometheus.url,
        }
        world.configure(
            **QUICK,
            policy={"advisory_after": "1s", "contention_after": "2s", "blind_after": "1s"},
            kubernetes=[cluster],
        )
        daemons.start()
        assert "1 job waiting" in daemons.told("gpu-idle-advisory").text
        text = daemons.told("gpu-contention").text
        assert ("nightly (ci) needs 2" in text, "notebook (ml) holds 2, idle" in text, "train" in text) == (
            True,
            True,
            False,
        )
        [report] = json.loads(daemons.command("capacity", "--json").stdout)["clusters"]
        assert [report[key] for key in ("total", "allocated", "idle", "free", "waiting", "left_out")] == [
            4,
            4,
            2,
            0,
            2,
            8,
        ]
        [hour, *_] = json.loads(daemons.command("capacity", "--by-hour", "--json").stdout)["hours"]
        assert (hour["cluster"], list(hour["owners"]), list(hour["waiting_owners"])) == (
            "lab",
            ["ml"],
            ["ci"],
        )
    assert "Prometheus cannot be read" in daemons.told("lane-blind").text
    assert b"pod-secret" not in b"".join(
        path.read_bytes() for path in (daemons.log, *world.state_dir.iterdir())
    )


def test_without_prometheus_leaks_are_found_by_the_age_of_pods_and_nothing_else_is_said(world, daemons, k8s):
    k8s.add_pod("nightly-a", "last-night", "gpu1", 2, age=86400)
    k8s.add_pod("nightly-b", "tonight", "gpu1", 1)
    k8s.add_pod("ml", "long-run", "gpu1", 1, age=86400)
    cluster = {"kubeconfig": k8s.kubeconfig(world.folder), "leak_namespaces": ["nightly-*"]}
    world.configure(
        **QUICK, policy={"unobservable_after": "200ms", "blind_after": "5s"}, kubernetes=[cluster]
    )
    daemons.start()
    assert "nightly-a: this namespace still holds 2 GPUs after 24 h" in daemons.told("gpu-leak").text
    done = daemons.command("capacity", "--need", "2")
    assert (done.returncode, "Need 2, have 0" in done.stdout, "last-night" in done.stdout) == (1, True, True)
    with subprocess.Popen(
        [*COMMAND, "capacity", "--need", "2", "--wait", "1m"], env=world.environment
    ) as waiting:
        k8s.admin.delete("/api/v1/namespaces/nightly-a/pods/last-night", params={"gracePeriodSeconds": 0})
    daemons.told("resolved")
    assert (waiting.returncode, daemons.alerts()) == (
        0,
        [("nightly-a", "gpu-leak"), ("nightly-a", "resolved")],
    )


def test_each_kind_of_credential_and_the_role_allows_no_more_than_listing(world, daemons, k8s):
    def error(table=None, **user):
        world.configure(kubernetes=[{"kubeconfig": k8s.kubeconfig(world.folder, **user), **(table or {})}])
        return json.loads(daemons.command("scan", "--json").stdout)["lanes"][0]["error"]

    write_program(
        world.folder / "plug-in",
        """#!/bin/sh\necho noise >&2\necho "{\\"status\\": {\\"token\\": \\"$WHO-token\\"}}"\n""",
    )
    plug_in = {"command": "./plug-in", "env": [{"name": "WHO", "value": "reader"}]}
    key = base64.b64encode((k8s.folder / "client.key").read_bytes()).decode()
    assert error(**{"client-certificate": str(k8s.folder / "client.crt"), "client-key-data": key}) is None
    assert (error({"allow_exec": True}, exec=plug_in), "allow_exec = true" in error(exec=plug_in)) == (
        None,
        True,
    )
    assert ("Renew" in error(token="wrong-token"), "`list`" in error(token="nobody-token")) == (True, True)
    assert (
        k8s.admin.delete("/api/v1/nodes/gpu1", headers={"Authorization": "Bearer reader-token"}).status_code
        == 403
    )


async def test_in_a_pod_with_pages_sidecars_and_claims(k8s, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("reader-token\n")
    (tmp_path / "ca.crt").write_bytes(k8s.authority.read_bytes())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr("watchdog.lanes.kubernetes.api._PAGE", 2)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", k8s.url.rpartition(":")[2])

    def init(name, gpus, **more):
        return {"name": name, "image": "none", "resources": {"limits": {"nvidia.com/gpu": gpus}}, **more}

    k8s.add_pod("ml", "big", "gpu1", 1000, phase="Pending")
    k8s.add_pod("ml", "cpu", "gpu1", 0)
    k8s.add_pod(
        "ml", "inits", "gpu1", 1, initContainers=[init("side", 1, restartPolicy="Always"), init("once", 3)]
    )
    k8s.add_pod("ml", "gated", "", 1, schedulingGates=[{"name": "later"}])
    pod = k8s.add_pod("ml", "claims", "gpu1", 0, resourceClaims=[{"name": "gpu", "resourceClaimName": "one"}])
    claims = "/apis/resource.k8s.io/v1/namespaces/ml/resourceclaims"
    k8s.create(
        claims,
        {
            "metadata": {"name": "one"},
            "spec": {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}},
        },
    )
    results = [{"request": "r", "driver": "gpu.nvidia.com", "pool": "gpu1", "device": "gpu-0"}]
    k8s.set_status(
        f"{claims}/one",
        {
            "allocation": {"devices": {"results": results}},
            "reservedFor": [{"resource": "pods", "name": "claims", "uid": pod["metadata"]["uid"]}],
        },
    )
    reader = kubeconfig.connect()

    async def connect():
        return reader

    listing = await KubernetesLane(KubernetesTable(), connect, "key").discover()
    await reader.aclose()
    assert {w.name: (w.gpu_count, w.stage) for w in listing.workloads} == {
        "big": (1000, "booting"),
        "inits": (4, "running"),
        "claims": (1, "running"),
    }
    assert listing.cluster.waiting == ()


async def test_where_a_waiting_pod_may_go(k8s, tmp_path):
    k8s.add_node("h100", 8, {"card": "h100", "memory": "80"})
    k8s.add_node(
        "t4", 8, {"card": "t4", "memory": "16"}, taints=[{"key": "soft", "effect": "PreferNoSchedule"}]
    )
    k8s.add_node("reserved", 8, taints=[{"key": "team", "value": "search", "effect": "NoSchedule"}])
    k8s.add_node("sliced", 7, resource="nvidia.com/mig-1g.10gb")

    def needing(*terms):
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        return {"affinity": {"nodeAffinity": required}}

    def label(key, operator, *values):
        return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}

    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gpu1"]}]}
    mig = {"name": "main", "image": "none", "resources": {"limits": {"nvidia.com/mig-1g.10gb": 1}}}
    plain = "gpu1 h100 t4"
    cases = {
        "plain": ({}, plain),
        "selector": ({"nodeSelector": {"card": "t4"}}, "t4"),
        "either": (needing(label("card", "In", "h100", "h200"), by_name), "gpu1 h100"),
        "not-in": (needing(label("card", "NotIn", "t4")), "gpu1 h100"),
        "exists": (needing(label("card", "Exists")), "h100 t4"),
        "lacks": (needing(label("card", "DoesNotExist")), "gpu1"),
        "large": (needing(label("memory", "Gt", "40")), "h100"),
        "small": (needing(label("memory", "Lt", "40")), "t4"),
        "ours": ({"tolerations": [{"key": "team", "value": "search"}]}, "gpu1 h100 reserved t4"),
        "theirs": ({"tolerations": [{"key": "team", "value": "ads"}]}, plain),
        "anywhere": ({"tolerations": [{"operator": "Exists"}]}, "gpu1 h100 reserved t4"),
        "slice": ({"containers": [mig]}, "sliced"),
    }
    for name, (spec, _) in cases.items():
        k8s.add_pod("ml", name, "", 1, **spec)
    cluster = (await k8s.discover(tmp_path)).cluster
    assert {each.name: " ".join(dict(Stocks(cluster).open_to(each))) for each in cluster.waiting} == {
        n: nodes for n, (_, nodes) in cases.items()
    }


def offer(k8s, node, number, kind=None, generation=1):
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    typed = {"attributes": {"type": {"string": kind}}} if kind else {}
    devices = [{"name": f"gpu-{n}", **typed} for n in range(number)]
    spec = {"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": devices}
    k8s.create(f"{DRA}/resourceslices", {"metadata": {"name": f"{node}-{generation}"}, "spec": spec})


async def test_claimed_gpus_are_part_of_capacity(k8s, tmp_path, monkeypatch):
    k8s.add_node("dra", 0)
    offer(k8s, "dra", 8)
    offer(k8s, "dra", 4, generation=2)
    pods = [
        k8s.add_pod("dra", name, node, 0, resourceClaims=[{"name": "gpu", "resourceClaimName": claim}])
        for name, node, claim in (
            ("a", "dra", "shared"),
            ("b", "dra", "shared"),
            ("queued", "", "unmet"),
            ("too", "", "unmet"),
        )
    ]
    for name, count in (("shared", 1), ("unmet", 4)):
        request = {"name": "r", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": count}}
        claim = {"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}}
        k8s.create(f"{DRA}/namespaces/dra/resourceclaims", claim)
    results = [{"request": "r", "driver": "gpu.nvidia.com", "pool": "dra", "device": "gpu-0"}]
    users = [
        {"resource": "pods", "name": p["metadata"]["name"], "uid": p["metadata"]["uid"]} for p in pods[:2]
    ]
    k8s.set_status(
        f"{DRA}/namespaces/dra/resourceclaims/shared",
        {"allocation": {"devices": {"results": results}}, "reservedFor": users},
    )
    listing = await k8s.discover(tmp_path)
    assert Stocks(listing.cluster).free == {("dra", "claimed"): 3, ("gpu1", "nvidia.com/gpu"): 4}
    assert sum(place.gpus for workload in listing.workloads for place in workload.placement) == 1
    assert [(each.name, each.gpus) for each in listing.cluster.waiting] == [("queued", 4)]
    assert [workload.access.barrier.cause for workload in listing.workloads] == ["shared"] * 2

    async def unavailable(reader):
        raise WatchdogError("Kubernetes answered 503.")

    monkeypatch.setattr("watchdog.lanes.kubernetes.dra.offered", unavailable)
    listing = await k8s.discover(tmp_path)
    assert (len(listing.workloads), Stocks(listing.cluster).free["dra", "claimed"]) == (2, 0)
    assert "resourceslices cannot be listed" in listing.remarks[0]


async def test_cards_offered_both_ways_count_once_and_claimable_slices_are_not_whole(k8s, tmp_path):
    offer(k8s, "gpu1", 4, "gpu")
    k8s.add_pod("ml", "plain", "gpu1", 2)
    k8s.add_node("cut", 0)
    offer(k8s, "cut", 7, "mig")
    pod = k8s.add_pod("both", "live", "gpu1", 0, resourceClaims=[{"name": "gpu", "resourceClaimName": "one"}])
    request = {"name": "r", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    claims = f"{DRA}/namespaces/both/resourceclaims"
    k8s.create(claims, {"metadata": {"name": "one"}, "spec": {"devices": {"requests": [request]}}})
    results = [{"request": "r", "driver": "gpu.nvidia.com", "pool": "gpu1", "device": "gpu-0"}]
    users = [{"resource": "pods", "name": "x", "uid": uid} for uid in ("ended", pod["metadata"]["uid"])]
    k8s.set_status(f"{claims}/one", {"allocation": {"devices": {"results": results}}, "reservedFor": users})
    report = capacity.now("kubernetes", "k", await k8s.discover(tmp_path), {})
    assert [report[key] for key in ("total", "allocated", "free", "free_whole")] == [11, 3, 8, 1]
    assert {each["name"]: each["gpus"] for each in report["holders"]} == {"plain": 2, "live": 1}


async def test_slices_that_cannot_be_listed_are_not_a_cluster_without_gpus(k8s, tmp_path, monkeypatch):
    async def unavailable(reader):
        raise WatchdogError("Kubernetes answered 503.")

    monkeypatch.setattr("watchdog.lanes.kubernetes.dra.offered", unavailable)
    assert "503" in (await k8s.discover(tmp_path)).remarks[0]
    for node in ("gpu1", "cordoned"):
        k8s.set_status(f"/api/v1/nodes/{node}", {"allocatable": {"nvidia.com/gpu": "0"}})
    report = capacity.now("kubernetes", "k", await k8s.discover(tmp_path), {})
    assert (report["total"], bool(report["error"]), "503" in report["notes"][0]) == (None, True, True)


def test_slices_and_nodes_on_their_way_out_are_not_enough(world, daemons, k8s):
    k8s.add_pod("ml", "train", "gpu1", 3)
    k8s.add_node("sliced", 7, resource="nvidia.com/mig-1g.10gb")
    k8s.add_node("leaving", 8, taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}])
    world.configure(kubernetes=[{"kubeconfig": k8s.kubeconfig(world.folder)}])
    done = daemons.command("capacity", "--need", "2")
    assert (done.returncode, "Need 2, have 1" in done.stdout, "7 of the free" in done.stdout) == (
        1,
        True,
        True,
    )


async def test_a_role_with_only_pods_and_nodes_is_enough_without_claims(k8s, tmp_path):
    k8s.add_pod("ml", "train", "gpu1", 2)
    listing = await k8s.discover(tmp_path, token="least-token")
    assert ([w.name for w in listing.workloads], listing.errors, listing.remarks) == (["train"], {}, ())


def test_a_container_that_keeps_crashing_is_a_crash_loop_and_its_helper_is_not(world, daemons, k8s):
    k8s.add_pod("ml", "crashing", "gpu1", 1)
    k8s.add_pod("ml", "steady", "gpu1", 1)
    with Exporter() as exporter, Prometheus(world.folder / "p", exporter) as prometheus:
        exporter.cards = {
            ("gpu1", n): {"util": 0, "namespace": "ml", "pod": pod}
            for n, pod in enumerate(("crashing", "steady"))
        }
        prometheus.until_scraped()
        cluster = {"kubeconfig": k8s.kubeconfig(world.folder), "prometheus_url": prometheus.url}
        world.configure(**QUICK, kubernetes=[cluster])
        daemons.start()
        daemons.until_state("steady", "idle")
        for restarts in (1, 2):
            for pod, container in (("steady", "helper"), ("crashing", "main")):
                status = {"name": container, "restartCount": restarts, "image": "none"}
                k8s.set_status(f"/api/v1/namespaces/ml/pods/{pod}", {"containerStatuses": [status]})
            daemons.until(lambda n=restarts: len(daemons.events("restarted")) == n)
        world.configure(
            **QUICK,
            kubernetes=[cluster],
            policy={"advisory_after": "500ms", "escalation_after": 0, "contention_after": "1s"},
        )
        daemons.process.send_signal(signal.SIGHUP)
        texts = sorted(message.text for message in daemons.until_messages(2))
        k8s.add_pod("ci", "nightly", "", 4)
        assert "crashing (ml) holds 1, in a crash loop" in daemons.told("gpu-contention").text
    assert ("steady: 1" in texts[0], "crashing: crash loop" in texts[1], "2 restarts" in texts[1]) == (
        True,
    ) * 3
