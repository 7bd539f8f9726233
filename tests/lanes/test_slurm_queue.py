import pytest

from watchdog.lanes.slurm import queue

NODES = """\
a|gpu*|mix|gpu:a100:4(S:0-1)|gpu:a100:3(IDX:0-2)|ib,80gb|
a|long|mix|gpu:a100:4(S:0-1)|gpu:a100:3(IDX:0-2)|ib,80gb|
b|gpu*|idle|gpu:2080ti:2,gpu:t4:2|gpu:2080ti:0(IDX:N/A),gpu:t4:0(IDX:N/A)|ib|
c|gpu*|drain|gpu:8|gpu:(null):0(IDX:N/A)|(null)|
cpu|gpu*|idle|(null)|gpu:0|(null)|
"""


def test_each_gpu_node_is_counted_once():
    assert queue.cluster([], NODES, "|").nodes == (("a", 4, 3, True), ("b", 4, 0, True), ("c", 8, 0, False))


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
    row = f"Resources;ml;1798200000;1;1;{request_};N/A;N/A;{partitions};{constraint};job;\n"
    [waiting] = queue.cluster(queue.parse_pending(row, ";"), NODES, "|").waiting
    assert (waiting.gpus, "".join(waiting.nodes)) == (2, nodes)
