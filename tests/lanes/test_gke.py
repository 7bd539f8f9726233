"""GKE's nodes, which the GCP lane lists as VMs."""

import pytest

from tests.support.daemon import QUICK
from tests.support.refusing import refuse_our_key
from watchdog.collector import once
from watchdog.lanes.kubernetes.lane import KubernetesLane
from watchdog.model import Cluster, Listing, Node
from watchdog.plugins import load_config

GKE = {"goog-gke-node": ""}


@pytest.fixture
def nodes(world):
    world.network.add("open", 0)
    for name in ("shut-1", "shut-2"):
        refuse_our_key(world.network.add(name, 0))
    for name in ("shut-1", "shut-2", "open"):
        world.gcp.add_vm(name, name, "g2-standard-4", labels=GKE)


def test_silent_nodes_are_one_quiet_alert_and_those_that_answer_are_judged(world, daemons, nodes):
    policy = {"unobservable_after": "500ms", "advisory_after": "500ms"}
    rules = [{"match": {"name": "shut-*"}, "backstop_after": "1s"}]
    world.configure(**QUICK, policy=policy, rule=rules, gcp=[world.gcp_table()])
    daemons.start()
    said = daemons.told("gpu-unobservable")
    assert (said.loud, "2 Kubernetes nodes cannot be sampled" in said.text) == (False, True)
    daemons.told("gpu-idle-advisory")
    daemons.sweeps(20)
    assert sorted(daemons.alerts()) == [("demo-project", "gpu-unobservable"), ("open", "gpu-idle-advisory")]
    assert daemons.fleet()["shut-1"]["state"] == "unknown"
    assert daemons.command("doctor").returncode == 0


async def test_only_the_silent_nodes_that_a_cluster_lists_are_left_to_it(world, nodes, monkeypatch):
    async def cluster(_):
        return Listing(cluster=Cluster(tuple(Node(name, 1, 0, True) for name in ("open", "shut-1"))))

    monkeypatch.setattr(KubernetesLane, "discover", cluster)
    config = load_config(world.configure(gcp=[world.gcp_table()], kubernetes=[{"name": "prod"}]), lanes=True)
    lanes, rows = await once.scan(config)
    assert {row["name"]: row["state"] for row in rows} == {"open": "idle", "shut-2": "unknown"}
    assert str(lanes).count("left to the lane of Kubernetes prod") == 1


async def test_a_node_that_has_answered_stays_a_vm_like_any_other(world, lane, nodes):
    project = await lane(gcp=[world.gcp_table()])
    await project.discover()
    world.network.unplug("open")
    found = (await project.discover()).workloads
    assert [(each.name, bool(each.access.barrier)) for each in found] == [
        ("open", False),
        ("shut-1", True),
        ("shut-2", True),
    ]
