import base64
import json
import subprocess

import pytest

from tests.support.daemon import QUICK
from tests.support.kubernetes import Kubernetes
from tests.support.prometheus import Exporter, Prometheus
from watchdog.config.schema import KubernetesTable
from watchdog.demo.machine import write_program
from watchdog.demo.world import COMMAND
from watchdog.lanes.kubernetes.lane import KubernetesLane
from watchdog.transport import kubeconfig

pytestmark = pytest.mark.xdist_group("kubernetes")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Kubernetes(tmp_path_factory.mktemp("kubernetes"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def k8s(server):
    server.clear()
    server.add_node("gpu1", 4)
    server.add_node("cordoned", 8, unschedulable=True)
    return server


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
        assert (hour["cluster"], list(hour["owners"])) == ("lab", ["ml"])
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
    monkeypatch.setattr("watchdog.lanes.kubernetes.lane._PAGE", "2")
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
    reader = kubeconfig.connect(KubernetesTable())

    async def connect():
        return reader

    snapshot = await KubernetesLane(KubernetesTable(), connect, "key").discover()
    await reader.aclose()
    assert {w.name: (w.gpu_count, w.stage) for w in snapshot.workloads} == {
        "big": (1000, "booting"),
        "inits": (4, "running"),
        "claims": (1, "running"),
    }
    assert snapshot.cluster.waiting == ()
