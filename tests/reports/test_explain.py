"""`explain`, `/why` and `/status` on a stored fleet whose hours are played in no time."""

import json
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC

import pytest
from click.testing import CliRunner

from tests.support.timeline import (
    HOUR,
    SOURCE,
    START,
    Life,
    at,
    busy,
    down,
    each,
    failing,
    gpus,
    idle,
    powered,
)
from watchdog import clock
from watchdog.cli.main import main
from watchdog.daemon.driver import Driver
from watchdog.destinations.telegram.commands import Commands, Question
from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.model import Condition, Listing, Subject
from watchdog.model.alert import EpisodeKey
from watchdog.plugins import load_config
from watchdog.store.database import Database
from watchdog.store.scope import Scope
from watchdog.store.store import Store


class StoredLife(Life):
    """A life whose engine is the daemon's, so that all is stored."""

    def __init__(self, folder, store, monkeypatch):
        self.config = folder / "config.toml"
        self.config.write_text('state_dir = "state"\n')
        self.store, self.driver = store, Driver(Engine(), store)
        monkeypatch.setattr(clock, "now", lambda: self.now)
        monkeypatch.setattr("time.time", lambda: self.now.epoch)

    def begin(self, cards=2, **fields):
        super().__init__(replace(gpus(cards), **{"provider_id": "41_7", "owner": "ada"} | fields))
        self.engine = self.driver.engine
        return self

    def take(self, event):
        self.driver.take(event)
        return self

    async def ask(self, command, rest="", **more):
        await self.store.writes.commit()
        commands = Commands(load_config(self.config), self.store.snoozes, UTC)
        return "\n".join((await commands.answer(Question(command, rest, "Bo", **more), self.now.epoch)).lines)

    async def explain(self, *arguments):
        await self.store.writes.commit()
        return CliRunner().invoke(main, ["explain", *arguments, "--config", str(self.config)])


@pytest.fixture
async def life(tmp_path, monkeypatch):
    (tmp_path / "state").mkdir()
    async with aclosing(await Database.open(tmp_path / "state")) as database:
        yield StoredLife(tmp_path, (await Store.load(database))[0], monkeypatch)


HUNG = powered((100, 0, 120), (100, 0, 120), minutes=41)


@pytest.mark.parametrize(
    ("stretches", "status", "why"),
    [
        (
            [idle(41), busy(1)],
            "idle for 40 min, $13 ⚠️ (its latest sample: busy)",
            "Now: idle, as its open alert",
        ),
        (
            [idle(41), failing(1)],
            "idle for 40 min, $13 ⚠️ (its latest sample: unknown)",
            "alone reads unknown",
        ),
        ([HUNG], "possibly hung for 40 min, $13 ⚠️", "possibly hung for 40 min of observed time since 08:00"),
        ([each(0, 90, minutes=51)], "partly idle for 50 min, $8.33 ⚠️", "partly idle for 50 min"),
        ([at(10, 71)], "barely used for 1 h 10 min, $21 ⚠️", "Now: barely used, as its open alert"),
        (
            [failing(31)],
            "out of sight for 30 min ⚠️",
            "out of sight for 30 min of observed time since 08:00 UTC\n",
        ),
        ([idle(131)], "idle for 2 h 10 min, $43 🚨", "Now: idle: 2 of 2"),
        ([idle(3), busy(1)], "busy\n", "Now: busy: 2 of 2"),
    ],
)
async def test_status_and_why_say_what_the_alert_says(life, stretches, status, why):
    life.begin().play(*stretches)
    assert f"• train-7: 2×H100 {status}" in await life.ask("status")
    assert why in await life.ask("why", "train-7")


async def test_the_summary_does_not_count_a_stray_sample_as_work(life):
    assert (await life.begin().play(idle(41), busy(1)).ask("status")).startswith("1 workload: 1 idle.")


async def test_status_shows_a_crash_loop_between_its_runs(life):
    life.begin()
    for _ in range(4):
        life.play(idle(12)).restart()
    assert "in a crash loop for" in await life.play(idle(1)).ask("status")
    status = await life.end().ask("status")
    assert ("crash loop" in status, "Nothing holds GPUs" in status) == (True, False)


async def test_an_on_it_is_not_shown_after_its_episode(life):
    life.begin().play(idle(131))
    episode = EpisodeKey(life.workload.lineage, Condition.IDLE, life.episode.since)
    await life.store.snoozes.on_it([episode], "Bo", life.now.epoch)
    assert "Bo is on it" in await life.ask("why", "train-7")
    assert "Bo is on it" not in await life.play(busy(5), idle(5)).ask("why", "train-7")


async def test_a_job_that_ended_on_friday(life):
    life.begin().play(busy(60), down(30), busy(30), idle(91)).end().minute += 2 * 24 * 60
    story = (await life.explain("train-7")).stdout
    for part in (
        "Now ended: not listed since 2027-01-15 11:31 UTC, 2 d ago; it started at 2027-01-15 08:00 UTC",
        "of the 6.0 GPU-hours that were watched, 51% were idle, about $30",
        "08:59 UTC not sampled for 31 min",
        "10:00 UTC idle for 1 h 30 min",
        "[gpu-idle-advisory] 💤 train-7",
        "[resolved] 🏁 train-7",
    ):
        assert part in " ".join(story.split())
    for name in ("41", "41_7", "TRAIN-7", "w:1", "train-7 (41_7)"):
        assert "Now: ended" in await life.ask("why", name)
    fields = json.loads((await life.explain("train-7", "--json")).stdout)
    assert (fields["state"], fields["ended"], fields["next"]) == ("ended", START + 211 * 60, None)
    assert [alert["kind"] for alert in fields["alerts"]] == ["gpu-idle-advisory", "resolved"]
    assert [each["state"] for each in fields["timeline"]] == ["busy", "not sampled", "busy", "idle"]
    assert (await life.explain("4")).exit_code == 1


async def test_low_use_and_a_hang_come_to_the_same_in_the_totals_and_the_counters(life):
    life.begin().play(at(10, 121), busy(60), HUNG, failing(5)).end()
    totals = json.loads((await life.explain("train-7", "--json")).stdout)["totals"]
    usage = life.driver.counters.usage["test", "ada"]
    seconds = (
        usage.held_gpu_seconds,
        usage.idle_gpu_seconds,
        usage.low_use_gpu_seconds,
        usage.unobserved_gpu_seconds,
    )
    assert [*(each / HOUR for each in seconds), usage.wasted_usd] == pytest.approx(
        [*totals.values()], abs=1e-3
    )
    assert (totals["idle_gpu_hours"], totals["low_use_gpu_hours"]) == pytest.approx(
        (2 * 40 / 60, 3.6), abs=0.05
    )
    assert "48% went unused in low use" in await life.ask("why", "train-7")


@pytest.mark.parametrize(
    ("stretches", "config", "why"),
    [
        ([busy(9), idle(21)], "", "it was idle for 20 min at most, and advisory_after is 30 min."),
        ([busy(9)], "", "it was never idle"),
        ([failing(9)], "", "its GPUs could not be read"),
        ([idle(21)], 'policy.advisory_after = "5m"', "the present config would have alerted at 08:05 UTC"),
        ([idle(21)], "[[rule]]\nmatch = {}\nignore = true", "rule[1] has ignore = true"),
        ([idle(21)], "mistake = 1", "it was idle for 20 min at most"),
    ],
)
async def test_why_one_that_has_ended_drew_no_alert(life, stretches, config, why):
    life.begin().play(*stretches).end()
    life.config.write_text(life.config.read_text() + config)
    assert f"nothing: {why}" in (await life.explain("train-7")).stdout


async def test_a_running_one_comes_before_its_namesakes_and_each_has_its_own_alerts(life):
    life.begin().play(idle(41), busy(5)).restart().play(busy(5)).restart().play(idle(11))
    running = json.loads((await life.explain("train-7", "--json")).stdout)
    ended = [
        json.loads(line) for line in (await life.explain("train-7", "--ended", "--json")).stdout.splitlines()
    ]
    assert (running["state"], running["ended"], running["next"]) == (
        "idle",
        None,
        {"kind": "gpu-idle-advisory", "loud": False, "time": START + 81 * 60, "seconds": 1200},
    )
    assert running["thresholds"]["advisory_after"] == {"value": HOUR / 2, "origin": "default"}
    assert [(each["id"], len(each["alerts"])) for each in ended] == [("w:1+", 0), ("w:1", 2)]
    assert ended[0].keys() <= running.keys()


async def test_a_task_knows_the_alert_of_its_family(life):
    life.begin()
    for number in range(5):
        life.play(idle(11)).end().change(id=f"t{number}", lineage=f"t{number}", started=life.now.epoch)
    for name in ("train-7", "t1"):
        assert "[gpu-unused-runs]" in await life.play(idle(1)).ask("why", name)
    assert "5 runs" in await life.ask("status")


async def test_something_that_only_an_alert_names(life):
    life.begin()
    for life.minute in range(15):
        life.take(events.Listed(SOURCE.key, Listing(errors={"": "the key was refused."}))).take(events.Tick())
    assert "Now: open: lane-blind" in await life.ask("why", "fleet")
    assert "fleet" in await life.ask("status")


async def test_a_person_learns_nothing_of_others_that_have_ended(life):
    life.begin().play(idle(41)).end()
    assert "Now: ended" in await life.ask("why", "train-7", scope=Scope(["ada"]))
    assert "no workload is called" in await life.ask("why", "train-7", scope=Scope(["bo"]))
    assert "$" not in await life.ask("report", scope=Scope(["bo"]))
    assert "train-7" in await life.ask("report", scope=Scope(["ada"]))
    assert "Now: ended" in await life.ask("why", replied_to=[Subject("w:1", "w", "test", "train-7")])


async def test_explain_gives_the_thresholds_of_low_use_where_it_is_in_play(life):
    life.begin().play(at(10, 71))
    assert "low_use_percent = 20 (default)" in (await life.explain("train-7")).output
