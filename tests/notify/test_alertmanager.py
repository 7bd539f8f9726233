import time
from datetime import datetime

import pytest

from tests.notify.rig import alert, doctor, failed_run, running
from tests.notify.servers import Alertmanager
from tests.support.waiting import eventually
from watchdog.model import Kind
from watchdog.store.reader import StateReader


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr("watchdog.notify.renewal.SECONDS", 0.1)


async def test_an_episode_fires_as_its_kind_and_is_resolved(configure, alertmanager, sink):
    since = time.time() - 1800
    about = {
        "labels": {"created-by": "x", "alertname": "y", "é": "\x00"},
        "link": "https://example.org/vm?a=1",
    }
    async with running(configure(alertmanager=[{"url": alertmanager.url}])) as rig:
        for kind, name in (
            (Kind.ADVISORY, "gpu-idle-advisory"),
            (Kind.ESCALATION, "gpu-idle-escalation"),
            (Kind.REMINDER, "gpu-idle-escalation"),
        ):
            await rig.send(alert("a", kind, "ada", about, since=since))
            assert alertmanager.firing() == [("a", name)]
            [page] = await eventually(lambda name=name: sink.heard("firing", name))
        assert "still idle" in alertmanager.alerts()[0]["annotations"]["summary"]
        await rig.send(alert("a", Kind.RESOLVED, "ada", about, since=since))
        assert alertmanager.firing() == []
    assert page["labels"].items() >= {"severity": "critical", "owner": "ada", "label_created_by": "x"}.items()
    assert datetime.fromisoformat(page["startsAt"]).timestamp() == pytest.approx(since, abs=0.01)
    assert page["generatorURL"] == about["link"]
    [end] = await eventually(lambda: sink.heard("resolved", "gpu-idle-escalation"))
    assert end["annotations"]["summary"] == "✅ a is working again"


async def test_a_storm_fires_singly_and_a_run_notifies_though_it_has_no_end(configure, alertmanager, sink):
    async with running(configure(alertmanager=[{"url": f"{alertmanager.url}/api/v2/alerts"}])) as rig:
        await rig.send(*(alert(f"job-{n}") for n in range(30)), failed_run("vm"))
        await rig.send(alert("job-0", Kind.RESOLVED))
    assert len(alertmanager.firing()) == 30
    assert await eventually(lambda: sink.heard("firing", "run-failed"))


async def test_all_peers_are_told_and_one_that_was_down_catches_up(
    configure, alertmanager, sink, tmp_path, often
):
    late = Alertmanager(tmp_path / "late", sink)
    config = configure(alertmanager=[{"url": [late.url.replace("//", "//me:pa55word@"), alertmanager.url]}])

    async def warnings():
        await rig.store.writes.commit()
        with StateReader(config.settings.state_dir) as reader:
            return "".join(reader.warnings().values())

    async with running(config) as rig:
        await rig.send(alert("a"), failed_run("vm"))
        assert (len(alertmanager.firing()), rig.problems()) == (2, {})
        assert (await warnings()).startswith(f"Alertmanager at {late.url[7:]} could not be reached")
        for _ in range(2):  # It forgets everything when it restarts.
            with late:
                await eventually(lambda: late.firing() == alertmanager.firing())


async def test_with_no_peer_it_is_a_problem_and_nothing_is_lost(configure, sink, tmp_path, often):
    server = Alertmanager(tmp_path / "server", sink)
    async with running(configure(alertmanager=[{"url": server.url}])) as rig:
        await rig.sweep(alert("over"), alert("open", Kind.ESCALATION))
        assert "could not be reached" in await rig.problem()
        await rig.sweep(alert("over", Kind.RESOLVED))
        with server:
            await rig.drained()
            assert server.firing() == [("open", "gpu-idle-escalation")]
            await eventually(lambda: not rig.problems())
        assert "could not be reached" in await rig.problem()


async def test_what_ends_without_a_word_is_resolved_too(configure, alertmanager, often):
    async with running(configure(alertmanager=[{"url": alertmanager.url}])) as rig:
        await rig.send(alert("a"))
        rig.store.outbox.end_sweep(())
        await eventually(lambda: alertmanager.firing() == [])


async def test_a_filter_chooses_what_fires(configure, alertmanager):
    async with running(configure(alertmanager=[{"url": alertmanager.url, "loud_only": True}])) as rig:
        await rig.send(alert("quiet"), alert("loud"), alert("loud", Kind.ESCALATION))
    assert alertmanager.firing() == [("loud", "gpu-idle-escalation")]


async def test_doctor(configure, alertmanager):
    config = configure(alertmanager=[{"url": [alertmanager.url, f"{alertmanager.url}/elsewhere"]}])
    good, bad = await doctor(config)
    assert (" is version 0." in good, bad.endswith("answered 404. Check url."), alertmanager.firing()) == (
        True,
        True,
        [],
    )
    await doctor(config, send_test=True)
    assert alertmanager.firing() == [("example", "gpu-watchdog-test")]
