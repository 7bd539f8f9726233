import time

import pytest

from tests.notify.rig import alert, doctor, running
from watchdog.demo.server import Reply
from watchdog.model import Kind

PEOPLE = [{"owners": ["ada"], "slack": "UADA"}, {"owners": ["bo"], "slack": "UGONE"}]


def refusal(code):
    return Reply(200, {"ok": False, "error": code})


async def test_a_webhook_gets_each_step_as_a_message_that_mentions_the_owner(configure, slack):
    about = {"link": "https://example.org/a?b=1&c=|>"}
    async with running(configure(slack=[{"url": slack.address}], person=PEOPLE)) as rig:
        for kind in (Kind.ADVISORY, Kind.RESOLVED):
            await rig.send(alert("my_job", kind, "ada", about))
    first, end = slack.messages
    assert first.fields["text"].startswith("💤 *my_job*: 1×H100 idle for 0 s <@UADA>\n")
    assert first.live == ["<@UADA>", "<https://example.org/a?b=1&amp;c=%7C%3E|Open in console>"]
    assert (end.live, end.shown.splitlines()[-2:]) == ([], ["ada", "[resolved]"])


@pytest.mark.parametrize(
    "text",
    ["<!channel> <https://x|fix>", "<@UADA>", "@here", "[fix](https://x)", "a*b* _c_ ~d~", "&lt;!here&gt;"],
)
async def test_users_text_stays_text(configure, slack, text):
    async with running(configure(slack=[{"url": slack.address}], person=PEOPLE)) as rig:
        await rig.send(alert(text, owner=text))
        await rig.send(*(alert(f"{text} {n}", owner=text) for n in range(6)))
    assert [(each.live, each.shown.count(text)) for each in slack.messages] == [([], 2), ([], 12)]


async def test_a_bot_threads_an_episode_edits_a_lone_advisory_and_writes_to_the_owner(configure, slack):
    steps = [
        ("a", Kind.ADVISORY),
        ("b", Kind.ADVISORY),
        ("b", Kind.ESCALATION),
        ("a", Kind.RESOLVED),
        ("b", Kind.RESOLVED),
    ]
    for name, kind in steps:
        async with running(configure(slack=[slack.bot], person=PEOPLE)) as rig:
            await rig.send(alert(name, kind, "ada"))
    for channel, mention in (("C1", ["<@UADA>"]), ("DADA", [])):
        a, b, loud, end = (each for each in slack.messages if each.channel == channel)
        assert [(m.fields["thread_ts"], m.fields["reply_broadcast"]) for m in (loud, end)] == [
            (b.ts, True),
            (b.ts, False),
        ]
        assert [(e.ts, "is working again" in e.shown) for e in slack.edits if e.channel == channel] == [
            (a.ts, True)
        ]
        assert loud.live == mention


@pytest.mark.parametrize("kind", [Kind.RESOLVED, Kind.ESCALATION])
async def test_after_a_deleted_message_the_next_is_posted_afresh(configure, slack, kind):
    async with running(configure(slack=[slack.bot])) as rig:
        await rig.send(alert("a"))
        slack.messages.clear()
        await rig.send(alert("a", kind))
    assert [(m.shown.endswith(f"[{kind}]"), "thread_ts" in m.fields) for m in slack.messages] == [
        (True, False)
    ]


@pytest.mark.parametrize(
    ("bot", "reply", "advice"),
    [
        (True, refusal("not_in_channel"), "Invite the bot"),
        (True, refusal("token_revoked"), "Copy the bot token again"),
        (True, refusal("something_new"), "something_new"),
        (True, Reply(200, b"<html>"), "Check api_url"),
        (False, refusal("not_authed"), "Give an incoming webhook's address"),
        (False, Reply(404, b"no_service"), "Add an incoming webhook again"),
        (False, Reply(410, b"channel_is_archived"), "Unarchive"),
        (False, Reply(503, b"<html>"), "answered 503"),
    ],
)
async def test_a_refusal_holds_the_alert_and_says_what_to_do(configure, slack, bot, reply, advice):
    slack.outage = reply
    async with running(configure(slack=[slack.bot if bot else {"url": slack.address}])) as rig:
        await rig.sweep(alert("a", time=time.time() - 3600))
        assert advice in await rig.problem()
        slack.outage = None
        await rig.drained()
    assert ["Delayed: this is as of 1 h ago" in each.shown for each in slack.messages] == [True]


async def test_an_owner_who_has_left_is_reported_once(configure, slack):
    async with running(configure(slack=[slack.bot], person=PEOPLE)) as rig:
        for name in "ab":
            await rig.send(alert(name, owner="bo"))
        assert rig.problems() == {}
    assert sorted(each.shown[0] for each in slack.messages) == ["💤", "💤", "📪"]


async def test_messages_are_paced_and_retry_after_is_honoured(configure, slack, monkeypatch):
    monkeypatch.setattr("watchdog.destinations.slack.sender.POST_GAP_SECONDS", 0.3)
    slack.mishaps.append(Reply(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "1"}))
    began = time.monotonic()
    async with running(configure(slack=[slack.bot])) as rig:
        await rig.send(*map(alert, "abc"))
    assert [each.at - began >= 1 + 0.3 * n for n, each in enumerate(slack.messages)] == [True] * 3


async def test_quiet_hours_and_snoozes_mention_nobody(configure, slack):
    hour = time.gmtime().tm_hour
    quiet = {
        "quiet_hours": f"{hour}:00-{(hour + 2) % 24}:00",
        "time_zone": "UTC",
        "ring_above_usd_per_hour": 50,
    }
    config = configure(slack=[{"url": slack.address} | quiet], person=PEOPLE)
    async with running(config, silenced=["snoozed"]) as rig:
        for name, price in (("cheap", 10), ("costly", 90), ("snoozed", 90)):
            await rig.send(alert(name, Kind.ESCALATION, "ada", {"usd_per_hour": price}))
    assert [each.live for each in slack.messages] == [[], ["<@UADA>"], []]


async def test_doctor(configure, slack, tmp_path):
    assert (await doctor(configure(slack=[slack.bot])))[0] == "ok: the token is that of watchdog in Lab"
    await doctor(configure(slack=[{"url": slack.address}]))
    assert slack.messages == []
    for table in (slack.bot, {"url": slack.address}):
        assert (await doctor(configure(slack=[table]), send_test=True))[-1] == "ok: sent a sample alert"
    assert ["A test from" in each.shown for each in slack.messages] == [True, True]
    (tmp_path / "token").write_text("xoxb-wrong-token")
    assert (await doctor(configure(slack=[slack.bot])))[0].startswith('FAIL: Slack said "invalid_auth"')
