"""Jobs that wait for cards which a working or hung job holds."""

import pytest

from tests.support.rig import reading, workload
from tests.support.timeline import START, powered
from watchdog.model import Cluster, Listing, Node, Placed, Sample, Source, WaitingJob

LAB = Source("slurm", "lab")
WIDE = workload("wide", "slurm", 8, owner="ada", placement=(Placed("a", 4), Placed("b", 4)))
ONE_CARD, ALL_CARDS = reading(90, 0, 0, 0, 0, 0, 0, 0), reading(*[90] * 8)


async def play(rig, minutes, sample, needs=4, **more):
    """Returns the words of the alerts about the cluster so far."""
    nodes = (Node("a", 4, 4, True), Node("b", 4, 4, True))
    cluster = Cluster(nodes, (WaitingJob("next", "bob", needs, START, **{"per_node": needs} | more),))
    await rig.play(minutes, {LAB: Listing((WIDE,), cluster=cluster)}, [(WIDE, sample)])
    return [
        text for (name, _), text in zip(await rig.told(), await rig.texts(), strict=True) if name == "lab"
    ]


async def test_the_idle_cards_of_a_working_job_are_in_the_way_until_they_work(rig):
    await rig.start(LAB, contention_after=600)
    assert await play(rig, 10, ONE_CARD) == []
    [text] = await play(rig, 3, ONE_CARD)
    assert "wide (ada) holds 8, 7 of them idle for 10 min" in text
    assert len(await play(rig, 30, Sample(problem="SSH failed"))) == 1
    assert "no work waiting" in (await play(rig, 30, ALL_CARDS))[1]


@pytest.mark.parametrize(
    ("sample", "more", "alerts"),
    [
        pytest.param(ONE_CARD, {"nodes": ("b",)}, 1, id="its node is the idle one"),
        pytest.param(ONE_CARD, {"nodes": ("a",)}, 0, id="its node has the working card"),
        pytest.param(reading(90, 0, 0, 0, 90, 0, 0, 0), {}, 0, id="no one node would be free"),
        pytest.param(reading(90, 0, 0, 0, 90, 0, 0, 0), {"per_node": 1}, 1, id="it can be spread"),
    ],
)
async def test_only_idle_cards_count_and_on_the_node_where_they_are(rig, sample, more, alerts):
    await rig.start(LAB, contention_after=600)
    assert len(await play(rig, 20, sample, **more)) == alerts


async def test_an_idle_job_that_turns_to_one_card_brings_no_all_clear(rig):
    await rig.start(LAB, contention_after=600)
    assert len(await play(rig, 20, reading(*[0] * 8))) == 1
    assert len(await play(rig, 60, ONE_CARD)) == 1


@pytest.mark.parametrize("opt_out", [{"ignore": True}, {"partial_after": 0}])
async def test_a_job_that_may_leave_cards_idle_is_not_blamed(rig, opt_out):
    await rig.start(LAB, contention_after=600, **opt_out)
    assert await play(rig, 60, ONE_CARD) == []


async def test_a_hung_job_is_in_the_way_once_it_has_been_reported(rig):
    await rig.start(LAB, contention_after=600, hang_after=1200)
    spinning = powered(*[(100, 0, 120)] * 8)[0](8)
    assert await play(rig, 19, spinning) == []
    assert "wide (ada) holds 8, apparently hung for 20 min" in (await play(rig, 5, spinning))[0]
