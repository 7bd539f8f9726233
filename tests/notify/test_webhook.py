import time
from datetime import datetime

import pytest

from tests.notify.rig import alert, doctor, running
from tests.notify.servers import Receiver
from tests.support.servers import free_ports
from tests.support.standins.server import HANG_UP
from tests.support.waiting import eventually
from watchdog.demo.server import Reply
from watchdog.destinations.webhook.sender import Webhook
from watchdog.errors import ConfigError, WatchdogError
from watchdog.model import Kind


async def test_an_episode_is_three_signed_events(configure, receiver):
    about = {"labels": {"team": "ml"}, "provider_id": "77", "link": "https://example.org/vm"}
    steps = (Kind.ADVISORY, Kind.REMINDER, Kind.RESOLVED)
    alerts = [alert("tráin", kind, "ada", about, seconds=3720, wasted_usd=91.44) for kind in steps]
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.send(*alerts)
    _, loud, end = receiver.events
    assert [event["type"] for event in receiver.events] == ["alert.raised", "alert.raised", "alert.resolved"]
    assert datetime.fromisoformat(loud["timestamp"]).timestamp() == pytest.approx(alerts[1].time, abs=1e-3)
    assert loud["data"] | {"details": None} == {
        "schema": 1,
        "alert_id": receiver.requests[1].headers["webhook-id"],
        "episode_id": end["data"]["episode_id"],
        "time": int(alerts[1].time),
        "kind": "gpu-idle-reminder",
        "loud": True,
        "resolves": None,
        "workload": "tráin",
        "id": "tráin",
        "lane": alerts[1].subject.lane,
        "owner": "ada",
        "gpu_count": 1,
        "usd_per_hour": 10,
        "seconds": 3720,
        "wasted_usd": 91.44,
        "text": "🚨 tráin: 1×H100 still idle for 1 h 02 min, about $91 so far",
        "details": None,
        **about,
    }
    assert end["data"]["resolves"] == "gpu-idle-escalation"
    assert len({event["data"]["alert_id"] for event in receiver.events}) == 3


async def test_after_an_outage_and_a_restart_every_alert_comes_singly_in_order_with_its_id(
    configure, receiver
):
    config, receiver.outage = configure(webhook=[receiver.table]), HANG_UP
    steps = (Kind.ADVISORY, Kind.ESCALATION, Kind.RESOLVED)
    alerts = [alert(name, kind, time=time.time() - 7200) for kind in steps for name in "abcdefg"]
    async with running(config) as rig:
        await rig.sweep(*alerts)
        await eventually(lambda: len(receiver.requests) > 1)
    receiver.outage = None
    async with running(config) as rig:
        await rig.drained()
    assert receiver.told == [(each.subject.name, each.kind) for each in alerts]
    tries = list(receiver.requests)[: 1 - len(alerts)]
    assert len({(each.headers["webhook-id"], each.body) for each in tries}) == 1 < len(tries)


@pytest.mark.parametrize("status", [400, 401, 404, 410, 429, 500])
async def test_no_failure_loses_an_event_or_changes_the_order(configure, receiver, status):
    receiver.mishaps.extend([Reply(status, b"no")] * 2)
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.send(alert("a"), alert("b", Kind.ESCALATION))
    assert [name for name, _ in receiver.told] == ["a", "b"]


async def test_an_event_that_was_taken_is_not_repeated_for_a_broken_reply(configure, receiver):
    receiver.mishaps.append(Reply(200, b"not packed", {"Content-Encoding": "gzip"}))
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.send(alert("a"))
    assert len(receiver.requests) == 1


async def test_it_waits_as_long_as_it_is_told_to(configure, receiver):
    receiver.mishaps.append(Reply(429, b"", {"Retry-After": "1"}))
    began = time.monotonic()
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.send(alert("a"))
    assert time.monotonic() - began >= 1


async def test_an_event_that_is_always_refused_steps_aside_and_is_kept(configure, receiver):
    receiver.outage = lambda request: (
        Reply(422, b"") if b"poison" in request.body else receiver.answer(request)
    )
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.send(alert("poison"), alert("a"), alert("a", Kind.RESOLVED), but=1)
        receiver.outage = None
        await rig.drained()
    assert [name for name, _ in receiver.told] == ["a", "a", "poison"]


async def test_a_receiver_that_long_refused_everything_still_gets_all_in_order(
    configure, receiver, monkeypatch
):
    monkeypatch.setattr("watchdog.notify.dispatcher.MISCONFIGURED_WAITS", (0.1, 600))
    receiver.outage = Reply(400, b"bad signature")
    async with running(configure(webhook=[receiver.table])) as rig:
        await rig.sweep(alert("a"), alert("a", Kind.RESOLVED), alert("b"))
        await eventually(lambda: rig.pending[-1].progress.error)
        assert "same signing secret" in await rig.problem()
        receiver.outage = None
        await rig.send(alert("c"))
    assert [name for name, _ in receiver.told] == ["a", "a", "b", "c"]


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_is_not_followed(configure, receiver, status):
    with Receiver() as elsewhere:
        receiver.outage = Reply(status, b"", {"Location": elsewhere.address})
        async with running(configure(webhook=[receiver.table])) as rig:
            await rig.sweep(alert("a"))
            assert "redirects are not followed" in await rig.problem()
    assert not elsewhere.requests


async def test_without_a_secret_it_is_unsigned_and_the_address_can_be_a_file(configure, receiver, tmp_path):
    receiver.signed = False
    (tmp_path / "url").write_text(f"{receiver.address}\r\n", encoding="utf-16")
    async with running(configure(webhook=[{"url_file": "url"}])) as rig:
        await rig.send(alert("a"))
    assert (len(receiver.events), receiver.requests[0].headers["webhook-signature"]) == (1, None)


@pytest.mark.parametrize("secret", ["my secret!", "whsec_c2hvcnQ=", "whsec_" + "A" * 33, ""])
def test_a_mistyped_secret_is_refused_and_not_shown(configure, receiver, tmp_path, secret):
    (tmp_path / "secret").write_text(secret)
    with pytest.raises((ConfigError, WatchdogError), match="does not hold a signing secret") as refused:
        Webhook(*configure(webhook=[receiver.table]).destinations)
    assert not secret or secret not in str(refused.value)


async def test_doctor_posts_only_when_asked_and_then_no_real_alert(configure, receiver):
    config = configure(webhook=[receiver.table])
    assert ([line[:2] for line in await doctor(config)], list(receiver.requests)) == (["ok", "ok"], [])
    assert (await doctor(config, send_test=True))[-1] == "ok: it took a sample event of the type alert.test"
    assert [event["type"] for event in receiver.events] == ["alert.test"]


async def test_doctor_finds_a_dead_server_and_an_unsigned_hook(configure):
    note, failure = await doctor(configure(webhook=[{"url": f"http://127.0.0.1:{free_ports(1)[0]}/in"}]))
    assert note.startswith("note: events are not signed")
    assert failure.startswith("FAIL: The webhook could not be reached")
