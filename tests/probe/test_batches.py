import asyncio

import anyio
from anyio.lowlevel import checkpoint

from tests.simulation.virtual_time import VirtualLoop
from watchdog.probe.batches import SIZE, Arrivals


def handed_on(times):
    """Returns the time and size of each batch, when one thing arrives at each of these times."""

    async def run():
        arrivals, loop = Arrivals(len(times)), asyncio.get_running_loop()
        for at in times:
            loop.call_at(at, arrivals.add, at)
        return [(round(anyio.current_time(), 3), len(batch)) async for batch in arrivals.batches(checkpoint)]

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(run())


def test_a_straggler_holds_the_others_up_for_a_tenth_of_a_second():
    assert handed_on([1, 1.05, 1.09, 45]) == [(1.1, 3), (45, 1)]


def test_nothing_waits_once_all_have_come():
    assert handed_on([1, 1.02]) == [(1.02, 2)]
    assert handed_on([]) == []


def test_many_at_once_come_in_batches_and_none_is_lost():
    assert [size for _, size in handed_on([1] * (2 * SIZE + 1))] == [SIZE, SIZE, 1]
