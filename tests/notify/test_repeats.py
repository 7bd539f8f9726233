"""A workload's repeat advisory takes the place of its earlier message."""

import time

import pytest

from tests.notify.rig import alert, running
from watchdog.model import Kind
from watchdog.model.delivery import Receipt

HOUR = 3600
NOW = time.time()


async def episode(rig, hours_ago, *kinds, name="notebook"):
    since = NOW - hours_ago * HOUR
    for kind in kinds or (Kind.ADVISORY, Kind.RESOLVED):
        await rig.send(alert(name, kind, since=since, time=since))


@pytest.fixture
def start(configure, slack):
    return lambda table=None: running(configure(slack=[table or slack.bot]))


async def test_five_episodes_are_one_message_and_ten_alerts(start, slack):
    for hours_ago in (5, 4, 3, 2, 1):
        async with start() as rig:
            await episode(rig, hours_ago)
            assert rig.store.outbox.raised == {Kind.ADVISORY: 1, Kind.RESOLVED: 1}
    [message] = slack.messages
    assert [(each.ts, each.shown[0]) for each in slack.edits] == [
        (message.ts, icon) for icon in "✅💤" * 4 + "✅"
    ]
    assert ["This has happened 5 times in 4 h." in each.shown for each in slack.edits[-2:]] == [True, True]


async def test_the_loud_tier_is_a_new_message_below_the_reused_one(start, slack):
    async with start() as rig:
        await episode(rig, 3)
        await episode(rig, 2, Kind.ADVISORY)
        # This is how a press of a button finds what the message is about now.
        [first, *_] = await rig.store.outbox.delivered("slack", "notebook")
        [shown] = await rig.store.outbox.sent_as("slack", Receipt("#gpus", first.progress.receipt.message_id))
        assert (shown.alert.kind, shown.alert.since) == (Kind.ADVISORY, NOW - 2 * HOUR)
        await episode(rig, 2, Kind.ESCALATION, Kind.RESOLVED)
        await episode(rig, 1, Kind.ADVISORY)
    assert [(each.shown[0], each.fields.get("thread_ts")) for each in slack.messages] == [
        ("💤", None),
        ("🚨", slack.messages[0].ts),
        ("✅", slack.messages[0].ts),
        ("💤", None),
    ]


async def test_after_six_hours_or_for_another_workload_there_is_a_new_message(start, slack):
    async with start() as rig:
        await episode(rig, 6.1)
        await episode(rig, 0)
        await episode(rig, 0, name="other")
    assert len(slack.messages) == 3


async def test_a_destination_that_cannot_edit_gets_them_all(start, slack):
    async with start({"url": slack.address}) as rig:
        await episode(rig, 2)
        await episode(rig, 1)
    assert (len(slack.messages), "This has happened" in slack.messages[-1].shown) == (4, False)


async def test_in_telegram_too(world, post):
    async with post() as running:
        for since, kind in ((1, Kind.ADVISORY), (1, Kind.RESOLVED), (2, Kind.ADVISORY)):
            await running.add("notebook", kind=kind, since=since)
            await running.drained()
    [message] = world.telegram.messages
    assert [(edit.id, edit.kind) for edit in world.telegram.edits] == [
        (message.id, "resolved"),
        (message.id, "gpu-idle-advisory"),
    ]
