import time

import anyio

from tests.support.waiting import eventually
from watchdog.demo.server import HANG_UP, Reply
from watchdog.demo.telegram import failure
from watchdog.demo.world import CHAT
from watchdog.notify.pace import Pace

BAD_TEXT = failure(400, "Bad Request: can't parse entities: Unsupported start tag")


def names(world):
    return [message.text.split()[1].rstrip(":") for message in world.telegram.messages]


async def test_a_burst_arrives_in_order_within_the_flood_limit_and_only_once(world, post):
    async with post() as running:
        await running.add("a", "b", "c", "<d>", "e")
        await running.drained()
    async with post() as running:
        assert running.outbox.pending == {}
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
        assert "@BotFather" in (await eventually(lambda: running.sender.held))[CHAT]
    async with post() as running:
        await running.drained()
    assert "as of 2 h ago" in world.telegram.messages[0].text


async def test_a_broken_chat_blocks_no_other_and_loses_nothing(world, post):
    async with post(others=[77]) as running:
        await running.add("a", chat=77)
        await running.add("b")
        await running.drained(but=1)
        assert "chat not found" in (await eventually(lambda: running.sender.held))[77]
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
