import pytest

from watchdog.model import Cluster, Node, Placed, WaitingJob, Workload
from watchdog.policy.placement import blocked

NODES = (Node("a", 4, 4, True), Node("b", 4, 3, True), Node("drained", 8, 8, False))
WASTERS = [
    Workload(n, n, "", n, placement=(Placed(n, gpus),)) for n, gpus in (("a", 2), ("b", 1), ("drained", 8))
]


@pytest.mark.parametrize(
    ("waiting", "in_the_way"),
    [
        pytest.param(WaitingJob("w", "", 2, 0, 2), ["a", "b"], id="either node would do"),
        pytest.param(WaitingJob("w", "", 4, 0, 1), ["a", "b"], id="it can be spread"),
        pytest.param(WaitingJob("w", "", 2, 0, 2, ("a",)), ["a"], id="only one node may have it"),
        pytest.param(WaitingJob("w", "", 3, 0, 3), [], id="no one node would have room"),
        pytest.param(WaitingJob("w", "", 1, 0), [], id="it fits already"),
        pytest.param(WaitingJob("w", "", 2, 500, 2), [], id="it has not waited long"),
    ],
)
def test_who_is_in_the_way(waiting, in_the_way):
    victims, wasters = blocked(Cluster(NODES, (waiting,)), WASTERS, 1000, 900)
    assert (len(victims), [waster.name for waster in wasters]) == (bool(in_the_way), in_the_way)


@pytest.mark.parametrize(
    ("kinds", "gpus", "idle", "in_the_way"),
    [
        pytest.param({"a100"}, 2, ["a100"], ["a100"], id="free cards of another kind are no use"),
        pytest.param({"a100"}, 2, ["t4"], [], id="nor are idle ones"),
        pytest.param({"a100"}, 2, ["a100", "t4"], ["a100"], id="and their holder is not blamed"),
        pytest.param(set(), 5, ["a100", "t4"], ["a100", "t4"], id="any kind will do"),
    ],
)
def test_kinds_of_gpu_on_one_node(kinds, gpus, idle, in_the_way):
    nodes = (Node("n", 2, 2, True, "a100"), Node("n", 4, 2, True, "t4"))
    waiting = WaitingJob("w", "", gpus, 0, gpus, kinds=frozenset(kinds))
    wasters = [Workload(kind, kind, "", kind, placement=(Placed("n", 2, kind),)) for kind in idle]
    assert [
        waster.name for waster in blocked(Cluster(nodes, (waiting,)), wasters, 1000, 900)[1]
    ] == in_the_way


def test_a_holding_of_no_named_kind_is_what_is_in_use():
    nodes = (Node("n", 2, 0, True, "l4"), Node("n", 2, 2, True, "a100"), Node("n", 2, 2, True, "t4"))
    waiting, waster = (
        WaitingJob("w", "", 2, 0, 2, kinds=frozenset({"t4"})),
        Workload("j", "j", "", "j", placement=(Placed("n", 4),)),
    )
    assert blocked(Cluster(nodes, (waiting,)), [waster], 1000, 900) == ([waiting], [waster])
