import re
import time
from datetime import datetime

import anyio
import pytest

from tests.support.standins.server import HANG_UP
from tests.support.standins.telegram import failure
from tests.support.timeline import gpus
from tests.support.waiting import eventually
from watchdog.demo.server import Reply
from watchdog.demo.world import CHAT
from watchdog.destinations.telegram.pace import Pace
from watchdog.destinations.telegram.settings import TelegramTable
from watchdog.model import Alert, Kind, RunFiles, RunLog, RunVerdict, Tier
from watchdog.model.facts import Idle, RunEnded, Unobservable
from watchdog.model.reasons import Problem
from watchdog.notify import batching

BAD_TEXT = failure(400, "Bad Request: can't parse entities: Unsupported start tag")


def failed_run(hint):
    log = RunLog("vm.log", "https://example.org/log", hint, ("a line of the log",))
    return {"facts": RunEnded(RunVerdict("failed", "gone"), RunFiles(has_log=True), log), "tier": Tier.LOUD}


def names(world):
    return [message.text.split()[1].rstrip(":") for message in world.telegram.messages]


async def test_a_burst_arrives_in_order_within_the_flood_limit_and_only_once(world, post):
    async with post() as running:
        await running.add("a", "b", "c", "<d>", "e")
        await running.drained()
    async with post() as running:
        assert running.pending == []
    assert names(world) == ["a", "b", "c", "<d>", "e"]


async def test_a_group_gets_at_most_twenty_a_minute(monkeypatch):
    now = [0.0]

    async def sleep_until(deadline):
        now[0] = deadline

    monkeypatch.setattr(anyio, "current_time", lambda: now[0])
    monkeypatch.setattr(anyio, "sleep_until", sleep_until)
    pace, times = Pace(), []
    for _ in range(50):
        await pace.take_turn(-100)
        times.append(now[0])
    assert min(later - earlier for earlier, later in zip(times, times[20:], strict=False)) > 60


async def test_passing_faults_are_ridden_out_and_retry_after_is_honoured(world, post):
    throttled = []

    def throttle(_):
        throttled.append(time.monotonic())
        return failure(429, "Too Many Requests: retry after 2", retry_after=2)

    world.telegram.mishaps.extend([HANG_UP, Reply(502, b"<html>"), throttle])
    async with post() as running:
        await running.add("a")
        await running.drained()
    assert names(world) == ["a"]
    assert world.telegram.messages[0].at >= throttled[0] + 2


async def test_a_migration_is_followed_and_remembered(world, post):
    world.telegram.moved[-5] = -1005
    world.telegram.chats.add(-1005)
    for name in "ab":
        async with post(default=-5) as running:
            await running.add(name)
            await running.drained()
    assert ([message.chat for message in world.telegram.messages], len(world.telegram.requests)) == (
        [-1005] * 2,
        3,
    )


async def test_a_bad_token_holds_the_alerts_until_it_is_mended(world, post):
    async with post(token="1:wrong-token") as running:
        await running.add("a", time=time.time() - 7200)
        assert "@BotFather" in (await eventually(lambda: running.dispatcher.misconfigured))[CHAT]
    async with post() as running:
        await running.drained()
    assert "as of 2 h ago" in world.telegram.messages[0].text


async def test_a_broken_chat_blocks_no_other_and_loses_nothing(world, post):
    async with post(others=[77]) as running:
        await running.add("a", chat=77)
        await running.add("b")
        await running.drained(but=1)
        assert "chat not found" in (await eventually(lambda: running.dispatcher.misconfigured))[77]
    async with post() as running:  # The rule with that chat has left the config.
        await running.drained()
    assert names(world) == ["b", "a"]


async def test_bad_markup_is_sent_as_plain_text(world, post):
    world.telegram.mishaps.append(BAD_TEXT)
    async with post() as running:
        await running.add("a")
        await running.drained()
    assert (names(world), "parse_mode" in world.telegram.messages[0].fields) == (["a"], False)


async def test_only_a_fault_in_its_own_text_drops_a_message(world, post):
    odd = failure(400, "Bad Request: SOMETHING_NEW")
    world.telegram.mishaps.extend([BAD_TEXT, failure(400, "Bad Request: message is too long"), odd, odd])
    async with post() as running:
        await running.add("dropped", "kept", "fine")
        await running.drained()
    assert sorted(names(world)) == ["fine", "kept"]


async def test_more_than_five_of_a_kind_become_one_and_loud_goes_first(world, post):
    async with post() as running:
        for number in range(6):
            await running.add(f"quiet-{number}", price=number, wasted_usd=number)
        await running.add("loud", kind=Kind.ESCALATION)
        await running.drained()
    loud, quiet = world.telegram.messages
    assert (loud.loud, quiet.loud, quiet.kind) == (True, False, "gpu-idle-advisory")
    assert quiet.text.splitlines()[0] == "💤 6 workloads are idle, about $15 so far"
    assert re.findall(r"quiet-(\d)", quiet.text) == list("543210")


async def test_an_episode_is_a_thread_and_a_lone_advisory_is_edited(world, post):
    steps = [
        ("a", Kind.ADVISORY),
        ("b", Kind.ADVISORY),
        ("b", Kind.ESCALATION),
        ("a", Kind.RESOLVED),
        ("b", Kind.RESOLVED),
    ]
    for name, kind in steps:
        async with post() as running:
            await running.add(name, kind=kind)
            await running.drained()
        world.telegram._writes.clear()  # Each of these is a new process, with no memory of the last one's pace.
    a, b, *replies = world.telegram.messages
    assert [(m.kind, m.loud, m.fields["reply_parameters"]["message_id"]) for m in replies] == [
        ("gpu-idle-escalation", True, b.id),
        ("resolved", False, b.id),
    ]
    assert [(edit.id, edit.kind) for edit in world.telegram.edits] == [(a.id, "resolved")]


async def test_an_advisory_that_was_deleted_is_resolved_by_a_new_message(world, post):
    async with post() as running:
        await running.add("a")
        await running.drained()
        world.telegram.messages.clear()
        await running.add("a", kind=Kind.RESOLVED)
        await running.drained()
    assert [message.kind for message in world.telegram.messages] == ["resolved"]


async def test_after_an_outage_only_what_is_true_now_is_sent(world, post):
    world.telegram.outage = HANG_UP
    async with post() as running:
        await running.add("over", "worse", "same")
        await running.add("over", "worse", kind=Kind.ESCALATION)
        await running.add("worse", kind=Kind.REMINDER)
        await running.add("over", kind=Kind.RESOLVED)
        await running.all_held_up()
        world.telegram.outage = None
        await running.drained()
    assert [(name, m.kind) for name, m in zip(names(world), world.telegram.messages, strict=True)] == [
        ("worse", "gpu-idle-reminder"),
        ("same", "gpu-idle-advisory"),
        ("over", "resolved"),
    ]


async def test_topics_and_one_that_is_gone(world, post):
    world.telegram.topics = {5, 6}
    async with post(message_thread_id=5) as running:
        for name, topic in (("default", None), ("routed", 6), ("general", 1), ("gone", 9)):
            await running.add(name, thread=topic)
        await running.drained()
    assert [message.fields.get("message_thread_id") for message in world.telegram.messages] == [
        5,
        6,
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("utc", "price", "rings"),
    [
        ("21:30", 10, False),
        ("05:59", 10, False),
        ("06:00", 10, True),
        ("20:59", 10, True),
        ("02:00", 51, True),
    ],
)
def test_quiet_hours_mute_all_but_the_costly(utc, price, rings):
    table = TelegramTable(quiet_hours="22:00-07:00", time_zone="Europe/Berlin", ring_above_usd_per_hour=50)
    now = datetime.fromisoformat(f"2026-12-25T{utc}Z").timestamp()
    assert batching.rings([Alert(now, gpus(1, usd_per_hour=price), Idle(), Tier.LOUD)], table, now) == rings


async def test_a_message_that_was_set_aside_never_follows_its_own_end(world, post, monkeypatch):
    monkeypatch.setattr("watchdog.notify.dispatcher.MISCONFIGURED_WAITS", (0.1, 600))
    world.telegram.mishaps.extend([failure(400, "Bad Request: SOMETHING_NEW")] * 2)
    async with post() as running:
        await running.add("a", kind=Kind.ESCALATION)
        await running.add("a", kind=Kind.RESOLVED)
        await running.drained()
    assert [message.kind for message in world.telegram.messages] == ["resolved"]


async def test_ends_of_episodes_that_nobody_heard_of_are_no_backlog(world, post):
    async with post() as running:
        await running.add("flap", since=1, kind=Kind.ESCALATION)
        await running.drained()
        world.telegram.outage = HANG_UP
        for since in (1, 2, 3):
            await running.add("flap", since=since, kind=Kind.RESOLVED, seconds=since)
            await running.add("flap", since=since + 1, seconds=since + 1)
        await running.all_held_up()
        world.telegram.outage = None
        await running.drained()
    _, end, latest = world.telegram.messages
    assert (end.kind, "for 1 s" in end.text, "idle for 4 s" in latest.text) == ("resolved", True, True)


async def test_what_was_snoozed_while_it_waited_comes_without_sound(world, post):
    async with post(silenced=["snoozed"]) as running:
        await running.add("snoozed", "other", kind=Kind.ESCALATION)
        await running.drained()
    assert [message.loud for message in world.telegram.messages] == [False, True]


async def test_a_group_gives_its_causes_tells_namesakes_apart_and_is_a_thread(world, post):
    tasks = [f"sweep 6_{n}" for n in range(6)]
    async with post() as running:
        for tier in (Tier.QUIET, Tier.LOUD):
            for number, task in enumerate(tasks):
                await running.add(
                    task,
                    tier=tier,
                    facts=Unobservable(Problem(f"node{number}:22 refused the key. Check it.")),
                )
            await running.add("odd", tier=tier, facts=Unobservable(Problem("nvidia-smi was not found.")))
            await running.drained()
    quiet, loud = world.telegram.messages
    assert quiet.text.splitlines()[2:5] == [
        "Cause, for sweep (6_0) and 5 more: node0:22 refused the key. Check it.",
        "Cause, for odd: nvidia-smi was not found.",
        "• sweep (6_0): 1×H100 out of sight for 0 s",
    ]
    assert loud.fields["reply_parameters"]["message_id"] == quiet.id


async def test_a_group_of_failed_runs_keeps_their_links_and_bills_nothing(world, post):
    async with post() as running:
        await running.add(*(f"vm-{n}" for n in range(200)), **failed_run("The disk is full."))
        await running.drained()
    messages = world.telegram.messages
    assert (
        messages[0].text.splitlines()[1]
        == "• vm-0: the run failed · The disk is full. · There are no partial results. · vm.log"
    )
    links = [message.fields["text"].count("https://example.org/log") for message in messages]
    assert (sum(links), 20 < max(links) < 100) == (200, True)


async def test_a_loud_episode_that_an_outage_hid_is_still_told(world, post):
    world.telegram.outage = HANG_UP
    async with post() as running:
        await running.add("a", since=1, kind=Kind.ESCALATION)
        await running.add("a", since=1, kind=Kind.RESOLVED, wasted_usd=900)
        await running.add("a", since=2)
        await running.all_held_up()
        world.telegram.outage = None
        await running.drained()
    end, latest = world.telegram.messages
    assert (end.kind, "$900" in end.text, latest.kind) == ("resolved", True, "gpu-idle-advisory")


async def test_every_run_that_ended_is_named(world, post):
    runs = [f"run-{number:02}" for number in range(20)]
    async with post() as running:
        await running.add(*runs, **failed_run("x" * 200))
        await running.drained()
    said = "".join(message.text for message in world.telegram.messages)
    assert ([said.count(run) for run in runs], len(world.telegram.messages)) == ([1] * 20, 2)
