import pytest

from watchdog.lanes.slurm import queue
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
    assert [node[:5] for node in queue.cluster([], NODES, "|").nodes] == [
        ("a", 4, 3, True, "a100"),
        ("b", 2, 0, True, "2080ti"),
        ("b", 2, 1, True, "t4"),
        ("c", 8, 0, True, ""),
        ("d", 8, 0, False, ""),
    ]


def test_a_job_for_one_node_is_not_spread():
    rows = "".join(f"Resources;ml;1;1;{most};1;N/A;gres/gpu:2;N/A;gpu;(null);job;\n" for most in (0, 1))
    assert [waiting.per_node for waiting, _ in queue.parse_pending(rows, ";")] == [1, 2]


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
    cluster = queue.cluster(queue.parse_pending(row, ";"), NODES, "|")
    [waiting] = cluster.waiting
    assert (waiting.gpus, "".join(dict(Stocks(cluster).open_to(waiting)))) == (2, nodes)
