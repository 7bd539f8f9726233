import time
from dataclasses import replace

import pytest

from tests.notify.rig import alert, running
from tests.support.waiting import eventually
from watchdog.config.schema import DestinationTable
from watchdog.model import Kind
from watchdog.model.delivery import Receipt
from watchdog.notify.destination import ChannelBusy, ChannelRefused, Misconfigured, Retryable


class PagerTable(DestinationTable):
    section = "pager"

    def owner_channel(self, owner, person, routing):
        return person and person.telegram


class Pager:
    def __init__(self):
        self.sent, self.faults = [], {}

    async def send(self, outgoing):
        if fault := self.faults.get(outgoing.address.channel):
            raise fault
        self.sent.append(outgoing)
        return Receipt(outgoing.address.channel, len(self.sent))

    def to(self, channel):
        return [each for each in self.sent if each.address.channel == channel]

    def kinds(self, channel):
        return [each.message.kind for each in self.to(channel)]


@pytest.fixture
def pager():
    return Pager()


@pytest.fixture
def start(configure, pager):
    config = configure(person=[{"owners": ["ada", "ada_l"], "telegram": 1}, {"owners": "bo", "telegram": 2}])
    return lambda: running(replace(config, destinations=(PagerTable(),)), pager=pager)


async def test_an_owner_gets_their_own_alerts_in_a_thread_and_the_operators_all(start, pager):
    async with start() as rig:
        await rig.send(alert("a", owner="ada"), alert("b", owner="bo"), alert("c", owner="cy"))
        await rig.send(alert("a", Kind.ESCALATION, "ada"))
        await rig.send(alert("a", Kind.RESOLVED, "ada"))
    assert [each.mentions for each in pager.to("pager")] == [["ada"], ["bo"], ["cy"], ["ada"], []]
    assert [(e.alerts[0].subject.name, e.to_owner, e.mentions) for e in pager.to(1)] == [("a", True, [])] * 3
    assert pager.to(1)[1].reply_to == Receipt(1, pager.sent.index(pager.to(1)[0]) + 1)
    assert len(pager.sent) == 9


async def test_a_refused_owner_is_reported_once_until_they_have_been_reached_again(start, pager):
    for name, fault in zip(
        "abcd", [ChannelRefused("Blocked.")] * 2 + [None, ChannelRefused("Gone.")], strict=True
    ):
        pager.faults[1] = fault
        async with start() as rig:
            await rig.send(alert(name, owner="ada"))
            assert rig.problems() == {}
    told = [each for each in pager.to("pager") if each.message.kind == "owner-unreachable"]
    assert [(each.message.headline, each.message.lines, each.sound) for each in told] == [
        ("📪 ada cannot be reached through pager", [[why]], False) for why in ("Blocked.", "Gone.")
    ]
    assert (pager.kinds("pager").count(Kind.ADVISORY), len(pager.to(1))) == (4, 1)


@pytest.mark.parametrize(
    ("channel", "fault", "unhealthy"),
    [
        (1, Misconfigured("Bad token."), True),
        (1, Retryable("No answer."), True),
        (1, ChannelBusy("Full."), False),
        ("pager", ChannelRefused("Blocked."), True),
    ],
)
async def test_other_faults_lose_no_copy_across_a_restart(start, pager, channel, fault, unhealthy):
    pager.faults[channel] = fault
    async with start() as rig:
        await rig.send(alert("a", owner="ada"), but=1)
        await eventually(lambda: rig.pending[0].progress.error)
        assert bool(rig.problems()) == unhealthy
    pager.faults.clear()
    async with start() as rig:
        await rig.drained()
    assert (pager.kinds(1), pager.kinds("pager")) == ([Kind.ADVISORY], [Kind.ADVISORY])


async def test_an_owner_who_is_busy_for_a_day_is_unreachable(start, pager):
    pager.faults[1] = ChannelBusy("Full.")
    async with start() as rig:
        await rig.send(alert("a", owner="ada", time=time.time() - 90_000))
    assert pager.kinds("pager") == [Kind.ADVISORY, Kind.OWNER_UNREACHABLE]


async def test_the_operators_copy_of_a_later_alert_does_not_supersede_an_owners(start, pager):
    pager.faults[1] = ChannelBusy("Full.")
    async with start() as rig:
        await rig.send(alert("a", owner="ada"), but=1)
        await rig.send(alert("a", Kind.ESCALATION), but=1)
        pager.faults.clear()
        await rig.drained()
    assert pager.kinds(1) == [Kind.ADVISORY]
