import pytest

from tests.support.slurm_output import queue_of
from watchdog.policy.placement import Stocks

NODES = """\
a|gpu*|mix|gpu:a100:4(S:0-1)|gpu:a100:3(IDX:0-2)|ib,80gb|
a|long|mix|gpu:a100:4(S:0-1)|gpu:a100:3(IDX:0-2)|ib,80gb|
b|gpu*|idle|gpu:2080ti:2,gpu:t4:2|gpu:2080ti:0(IDX:N/A),gpu:t4:1(IDX:2)|ib|
c|gpu*|idle|gpu:8|gpu:0|(null)|
d|gpu*|drain|gpu:8|gpu:(null):0(IDX:N/A)|(null)|
cpu|gpu*|idle|(null)|gpu:0|(null)|
"""


def test_each_kind_on_each_node_is_counted_once():
    assert [node[:5] for node in queue_of(nodes=NODES).nodes] == [
        ("a", 4, 3, True, "a100"),
        ("b", 2, 0, True, "2080ti"),
        ("b", 2, 1, True, "t4"),
        ("c", 8, 0, True, ""),
        ("d", 8, 0, False, ""),
    ]


@pytest.mark.parametrize(
    ("has", "taken", "used"),
    [
        ("gpu:h100:4,shard:h100:16", "gpu:h100:0(IDX:N/A),shard:h100:4(IDX:0-3)", [4]),
        ("gpu:h100:4,shard:h100:16", "gpu:h100:1(IDX:3),shard:h100:5(4/4,1/4,0/4,0/4)", [3]),
        ("gpu:4,shard:16", "gpu:(null):0(IDX:N/A),shard:(null):3(3/4,0/4,0/4,0/4)", [1]),
        ("gpu:4,mps:400", "gpu:0,mps:50(0/100,50/100,0/100,0/100)", [1]),
        ("gpu:4,mps:400", "gpu:1,mps:50", [4]),
        ("gpu:4,shard:16", "gpu:0,shard:0(IDX:N/A),mps:0", [0]),
        ("gpu:a:2,gpu:b:2,shard:8", "gpu:a:0,gpu:b:1(IDX:2),shard:2(0/2,1/2,0/2,1/2)", [1, 2]),
        ("gpu:a:2,gpu:b:2,shard:b:8", "gpu:a:0,gpu:b:0,shard:b:1(1/4,0/4)", [0, 1]),
    ],
)
def test_cards_that_are_taken_in_shares(has, taken, used):
    assert [node.used for node in queue_of(nodes=f"n|gpu|mix|{has}|{taken}||").nodes] == used


@pytest.mark.parametrize(
    ("reason", "waits"),
    [
        ("Priority", True),
        ("Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions", True),
        ("ReqNodeNotAvail, UnavailableNodes:gpu[2-3]", True),
        ("ReqNodeNotAvail, May be reserved for other job", True),
        ("ReqNodeNotAvail, Reserved for maintenance", False),
        ("JobHeldUser", False),
        ("QOSMaxGRESPerUser", False),
        ("Dependency", False),
    ],
)
def test_the_reasons_that_are_a_shortage(reason, waits):
    assert len(queue_of(f"{reason};ml;1;1;0;1;gres/gpu:2;N/A;N/A;gpu;(null);job;\n").waiting) == waits


def test_a_job_for_one_node_is_not_spread():
    rows = "".join(f"Resources;ml;1;1;{most};1;N/A;gres/gpu:2;N/A;gpu;(null);job;\n" for most in (0, 1))
    assert [waiting.per_node for waiting in queue_of(rows).waiting] == [1, 2]


@pytest.mark.parametrize(
    ("request_", "partitions", "constraint", "nodes"),
    [
        ("gres:gpu:2", "gpu", "(null)", "abc"),
        ("gpu:2", "long", "(null)", "a"),
        ("gres/gpu:2", "long,gpu", "(null)", "abc"),
        ("gres/gpu:A100:2", "gpu", "(null)", "a"),
        ("gres:gpu:2080ti:2", "gpu", "(null)", "b"),
        ("gres/gpu:h100:2", "gpu", "(null)", ""),
        ("gres/gpu:2", "gpu", "ib", "ab"),
        ("gres/gpu:2", "gpu", "ib&80gb", "a"),
        ("gres/gpu:2", "gpu", "40gb|80gb", "a"),
        ("gres/gpu:2", "gpu", "[rack1*2&rack2*4]", "abc"),
    ],
)
def test_where_a_waiting_job_may_go(request_, partitions, constraint, nodes):
    row = f"Resources;ml;1798200000;1;0;1;{request_};N/A;N/A;{partitions};{constraint};job;\n"
    cluster = queue_of(row, NODES)
    [waiting] = cluster.waiting
    assert (waiting.gpus, "".join(dict(Stocks(cluster).open_to(waiting)))) == (2, nodes)
