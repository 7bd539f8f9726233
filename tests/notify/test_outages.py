"""What a chat is told of the alerts that piled up while it, or the daemon, was down."""

import time
from dataclasses import replace

import pytest

from tests.notify.rig import alert, running
from tests.notify.test_owners import Pager, PagerTable
from tests.support.waiting import eventually
from watchdog.model import Kind
from watchdog.notify.composing import Composer
from watchdog.notify.destination import Retryable

LONG_AGO = time.time() - 3600


@pytest.fixture
def pager():
    return Pager()


@pytest.fixture
def start(configure, pager):
    return lambda: running(replace(configure(), destinations=(PagerTable(),)), pager=pager)


def late(kind, since, **more):
    return alert("a", kind, since=since, time=LONG_AGO, **more)


def told(pager):
    return [(each.alerts[0].since, each.message.kind) for each in pager.sent]


async def test_an_end_is_told_if_only_the_reply_to_its_start_may_have_been_lost(start, pager):
    pager.faults["pager"] = Retryable("no answer.")
    async with start() as rig:
        await rig.sweep(late(Kind.ADVISORY, 1))
        await rig.problem()
        await rig.sweep(
            late(Kind.RESOLVED, 1), late(Kind.ADVISORY, 2), late(Kind.RESOLVED, 2), late(Kind.ADVISORY, 3)
        )
        await eventually(lambda: len(rig.pending) <= 2)
        pager.faults.clear()
        await rig.drained()
    assert told(pager) == [(1, Kind.RESOLVED), (3, Kind.ADVISORY)]


async def test_an_end_is_told_if_the_daemon_may_have_died_in_sending_its_start(start, pager):
    async with start() as rig:
        await rig.dispatchers["pager"].finish(0)
        await rig.sweep(late(Kind.ADVISORY, 1), late(Kind.RESOLVED, 1), late(Kind.ADVISORY, 2))
    async with start() as rig:
        await rig.drained()
    assert told(pager) == [(1, Kind.RESOLVED), (2, Kind.ADVISORY)]


async def test_a_quiet_notice_of_flapping_does_not_keep_a_loud_alert_from_ringing(start, pager):
    async with start() as rig:
        await rig.send(late(Kind.ESCALATION, 1), late(Kind.ADVISORY, 1, flapping=600))
        [standing] = Composer(PagerTable(), pager, rig.store.outbox, bool).active()
        await rig.send(late(Kind.RESOLVED, 1))
    assert [each.sound for each in pager.sent] == [True, False, False]
    assert (standing.loud, pager.sent[-1].alerts[0].resolves) == (True, Kind.ESCALATION)


async def test_a_loud_episode_is_told_though_a_quiet_notice_came_between(start, pager):
    pager.faults["pager"] = Retryable("no answer.")
    async with start() as rig:
        await rig.sweep(alert("first in line", Kind.ESCALATION))
        await rig.sweep(late(Kind.ESCALATION, 1), late(Kind.ADVISORY, 1, flapping=600))
        await eventually(lambda: all(each.progress.held_up for each in rig.pending))
        await rig.sweep(late(Kind.RESOLVED, 1), late(Kind.ADVISORY, 2))
        pager.faults.clear()
        await rig.drained()
    assert told(pager)[1:] == [(1, Kind.RESOLVED), (2, Kind.ADVISORY)]
