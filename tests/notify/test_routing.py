import time

import pytest

from tests.notify.rig import alert, failed_run, running
from tests.support.standins.server import HANG_UP
from watchdog.model import Kind
from watchdog.model.facts import Digest
from watchdog.notify.renames import renamed

ADVISORY, ESCALATION, RESOLVED = Kind.ADVISORY, Kind.ESCALATION, Kind.RESOLVED


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"loud_only": True}, [("loud", ESCALATION), ("vm", Kind.RUN_FAILED), ("loud", RESOLVED)]),
        ({"kinds": "run-*"}, [("vm", Kind.RUN_FAILED)]),
        ({"kinds": ["gpu-idle-esc*", "resolved"]}, [("loud", ESCALATION), ("loud", RESOLVED)]),
        ({"match": {"owner": "ada"}}, [("quiet", ADVISORY), ("quiet", RESOLVED)]),
        ({"match": {"name": "lo*"}, "kinds": ["*-advisory"]}, [("loud", ADVISORY), ("loud", RESOLVED)]),
        ({"match": {"labels": {"team": "ml"}}}, []),
        ({"match": {"min_gpus": 99}}, []),
    ],
)
async def test_filters_choose_and_a_resolution_follows_what_it_ends(configure, receiver, keys, told):
    async with running(configure(webhook=[receiver.table | keys])) as rig:
        await rig.send(
            alert("quiet", owner="ada"), alert("loud"), alert("loud", ESCALATION), failed_run("vm")
        )
        await rig.send(alert("loud", RESOLVED), alert("quiet", RESOLVED))
    assert receiver.told == told


async def test_a_digest_is_not_filtered(configure, slack):
    async with running(configure(slack=[{"url": slack.address, "loud_only": True}])) as rig:
        await rig.send(alert("gpu-watchdog", facts=Digest(None, "No bill.")))
    assert ["[digest]" in each.shown for each in slack.messages] == [True]


async def test_one_that_is_down_delays_and_duplicates_nothing_at_the_others(configure, receiver, slack):
    config, slack.outage = configure(webhook=[receiver.table], slack=[slack.bot]), HANG_UP
    async with running(config) as rig:
        await rig.send(alert("a"), alert("b"), but=2)
    slack.outage = None
    async with running(config) as rig:
        await rig.drained()
    assert (len(receiver.requests), len(slack.messages)) == (2, 2)


async def test_a_renamed_destination_keeps_its_waiting_alerts_and_its_threads(configure, slack):
    async with running(configure(slack=[slack.bot])) as rig:
        await rig.send(alert("a"))
        slack.outage = HANG_UP
        await rig.sweep(alert("a", ESCALATION))
    slack.outage = None
    for _ in range(2):
        tables = [{"name": "new", "url": slack.address}, slack.bot | {"name": "old"}]
        async with running(configure(slack=tables)) as rig:
            await rig.drained()
    first, second = slack.messages
    assert second.fields["thread_ts"] == first.ts


@pytest.mark.parametrize(
    ("before", "now", "pairs"),
    [
        ({"a": ["slack", "1"]}, {"b": ["slack", "2"]}, {"a": "b"}),
        ({"a": ["slack", "1"]}, {"b": ["email", "1"]}, {}),
        ({"a": ["slack", "1"]}, {"b": ["slack", "2"], "c": ["slack", "3"]}, {}),
        ({"a": ["slack", "1"], "b": ["slack", "2"]}, {"b": ["slack", "1"]}, {}),
        (
            {"a": ["slack", "1"], "b": ["slack", "2"]},
            {"c": ["slack", "9"], "d": ["slack", "1"]},
            {"a": "d", "b": "c"},
        ),
    ],
)
def test_only_a_plain_renaming_is_followed(before, now, pairs):
    assert renamed(before, now) == pairs


async def test_the_alerts_of_a_removed_destination_wait_for_a_week(configure, receiver):
    receiver.outage = HANG_UP
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.sweep(alert("old", time=time.time() - 8 * 86400), alert("new"))
    async with running(configure()) as rig:
        rig.store.outbox.prune(time.time())
        assert ["has left the config" in each.progress.error for each in rig.pending] == [True]
    receiver.outage = None
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.drained()
    assert receiver.told == [("new", ADVISORY)]
