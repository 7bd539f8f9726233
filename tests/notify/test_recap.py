"""The summary at the end of quiet hours."""

from dataclasses import replace
from datetime import datetime

import pytest

from tests.notify.rig import alert, failed_run, running
from tests.support.waiting import eventually
from watchdog import clock
from watchdog.model import Kind
from watchdog.wording.message import length

NIGHT = {"quiet_hours": "22:00-07:00", "time_zone": "UTC", "ring_above_usd_per_hour": 50}
LOUD = Kind.ESCALATION


@pytest.fixture
def at(monkeypatch):
    """Sets the time of day."""
    real = clock.now

    def at(time, day=25):
        epoch = datetime.fromisoformat(f"2026-12-{day}T{time}Z").timestamp()
        monkeypatch.setattr(clock, "now", lambda: replace(real(), epoch=epoch))

    at("03:00")
    return at


def recaps(slack):
    return [each for each in slack.messages if "[digest]" in each.shown]


async def test_one_message_sums_up_what_would_have_rung_across_restarts(configure, slack, at):
    config = configure(slack=[{"url": slack.address} | NIGHT])
    async with running(config, silenced=["snoozed"]) as rig:
        for each in (
            alert("quiet"),
            alert("costly", LOUD, about={"usd_per_hour": 90}),
            alert("snoozed", LOUD),
            alert("mended", LOUD, "bo"),
            failed_run("vm"),
            alert("idle", LOUD, "ada", seconds=3600),
        ):
            await rig.send(each)
        at("05:00")
        await rig.send(
            alert("idle", Kind.REMINDER, "ada", seconds=10800), alert("mended", Kind.RESOLVED, "bo")
        )
    assert recaps(slack) == []
    at("07:00")
    for _ in range(2):
        async with running(config) as rig:
            # In the daemon, the engine's records say what is open.
            rig.store.outbox.episodes.follow(
                alert("idle", Kind.REMINDER, "ada", seconds=10800, time=clock.now().epoch - 7200)
            )
            await eventually(lambda: recaps(slack))
            await rig.send(alert("later"))
    [recap] = recaps(slack)
    assert recap.shown.splitlines() == [
        "🌅 *Quiet hours are over: 3 alerts would have rung*, 1 still open",
        "🚨 vm: the run failed · 4 h ago",
        "Still open, at $10.00/h:",
        "🚨 idle: 1×H100 still idle for 3 h, 3.0 GPU-hours so far · ada · as of 2 h ago",
        "Over by now:",
        "✅ mended is working again · bo · 2 h ago",
        "[digest]",
    ]


async def test_a_calm_night_has_none_and_each_night_has_its_own(configure, slack, at):
    async with running(configure(slack=[{"url": slack.address} | NIGHT])) as rig:
        for day, kind, so_far in ((25, LOUD, 1), (26, Kind.ADVISORY, 1), (27, LOUD, 2)):
            at("03:00", day)
            await rig.send(alert(f"night-{day}", kind))
            at("07:00", day)
            await rig.send(alert(f"day-{day}", LOUD))
            await eventually(lambda so_far=so_far: len(recaps(slack)) >= so_far)
    assert ["1 alert would have rung" in each.shown for each in recaps(slack)] == [True, True]


@pytest.mark.parametrize(("then", "rings"), [("nothing", True), ("resolved", False), ("snoozed", False)])
async def test_it_rings_only_if_something_still_wants_a_look(configure, mail, at, then, rings):
    silenced = []
    async with running(configure(email=[mail.table | NIGHT]), silenced) as rig:
        await rig.send(alert("a", LOUD))
        await rig.send(*[alert("a", Kind.RESOLVED)] * (then == "resolved"))
        silenced += ["a"] * (then == "snoozed")
        at("07:00")
        [recap] = await eventually(lambda: [m for _, m in mail.mails if "Quiet hours" in m["Subject"]])
    assert (recap["Importance"] == "high") == rings


async def test_an_owner_hears_only_of_their_own_and_a_webhook_of_none(configure, mail, receiver, at):
    table = (
        mail.table
        | NIGHT
        | {"to": ["a@example.org", "b@example.org"], "owner_address": "{owner}@example.org"}
    )
    async with running(configure(email=[table], webhook=[{"url": receiver.address}])) as rig:
        receiver.signed = False
        await rig.send(alert("hers", LOUD, "ada"), alert("other", LOUD))
        at("07:00")
        await eventually(lambda: len(mail.mails) == 6)
        assert rig.store.outbox.raised["digest"] == 2
    bodies = [mail.to(f"{name}@example.org")[1].get_content() for name in ("a", "b", "ada")]
    assert [("hers" in body, "other" in body) for body in bodies] == [
        (True, True),
        (True, True),
        (True, False),
    ]
    assert len(receiver.events) == 2


async def test_a_long_night_fits_in_one_message_of_a_chat(configure, slack, at):
    table = {"url": slack.address, "quiet_hours": "22:00-07:00", "time_zone": "UTC"}
    async with running(configure(slack=[table])) as rig:
        await rig.send(*(alert(f"{n}{'x' * 300}", LOUD, "y" * 300, wasted_usd=n) for n in range(30)))
        at("07:00")
        [recap] = await eventually(lambda: recaps(slack))
    assert (length(recap.shown) < 4000, "and 18 more" in recap.shown) == (True, True)
    assert recap.shown.splitlines()[2].startswith("🚨 29x")
