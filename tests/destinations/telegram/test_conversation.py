import json
import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest

from tests.support.daemon import QUICK
from tests.support.standins.server import HANG_UP
from tests.support.standins.telegram import Refusal, failure
from watchdog.demo.machine import slurm_job
from watchdog.demo.world import CHAT
from watchdog.destinations.telegram.settings import TelegramTable
from watchdog.notify.digest import last_due

LOUD_SOON = {"advisory_after": 0, "escalation_after": 0, "backstop_after": "500ms", "remind_after": "1h"}


@pytest.fixture
def talk(world, daemons):
    def talk(text):
        before = len(world.telegram.messages)
        world.telegram.say(text, CHAT)
        return daemons.until(
            lambda: [
                m
                for m in world.telegram.messages[before:]
                if m.fields.get("reply_parameters", {}).get("message_id") == 10**6
            ]
        )[0].text

    return talk


def start(world, daemons, policy=LOUD_SOON, **telegram):
    world.network.add("lab", 0, 0)
    host = {"name": "my lab", "address": "lab", "usd_per_hour": 3600}
    world.configure(
        **QUICK, policy=policy, host=[host], telegram=world.telegram_table(commands=True, **telegram)
    )
    daemons.start()
    return daemons.until_messages(1)[0]


def test_every_command(world, daemons, talk):
    alert = start(world, daemons)
    assert (
        daemons.until(lambda: world.telegram.photos)[0].fields["reply_parameters"]["message_id"] == alert.id
    )
    assert "• my lab: 2×H100 idle for" in talk("/status@demo_watchdog_bot")
    assert "Next: gpu-idle-reminder (loud) in 59 min" in talk("/why my lab")
    daemons.until(lambda: len(world.telegram.photos) == 2)
    assert re.search(r"Wasted in the last 7 d: \$\d", talk("/report"))
    assert "lasts up to 7 d" in talk("/snooze my lab 8d")
    assert "User 7 snoozed my lab for 1 h 30 min" in talk("/snooze my lab 1h 30 min")
    assert "snoozed until" in talk("/status")
    assert "Did you mean my lab?" in talk("/unsnooze my lap")
    assert "ended any snooze" in talk("/unsnooze my lab")
    daemons.until(lambda: ("my lab", "gpu-idle-reminder") in daemons.alerts())
    assert "/snooze NAME DURATION" in talk("/help")


def test_buttons_show_who_answered_and_a_snooze_survives_a_restart(world, daemons):
    alert = start(world, daemons, LOUD_SOON | {"remind_after": "3s"})
    for number, (label, said) in enumerate(
        [("On it", "is on it"), ("Snooze 1 h", "snoozed it"), ("Snooze 8 h", "snoozed it")], 1
    ):
        world.telegram.press(alert, label, user=number)
        daemons.until(lambda n=number: len(world.telegram.edits) == n)
        edit = world.telegram.edits[-1]
        assert (edit.id, f"User {number} {said}" in edit.text, "reply_markup" in edit.fields) == (
            alert.id,
            True,
            True,
        )
    daemons.stop()
    raised = len(daemons.alerts())
    daemons.start()
    daemons.sweeps(70)
    [row] = json.loads(daemons.command("status", "--json").stdout)["workloads"]
    assert (row["snoozed_by"], round((row["snoozed_until"] - time.time()) / 3600)) == ("User 3", 8)
    assert (len(daemons.alerts()), len(world.telegram.toasts), len(world.telegram.edits)) == (raised, 3, 3)
    assert "snoozed by User 3" in daemons.command("explain", "my lab").stdout
    assert daemons.command("snooze", "my lab", "0").returncode == 0
    daemons.until(lambda: len(daemons.alerts()) > raised)


def test_a_button_on_an_episode_that_has_ended_does_nothing(world, daemons):
    alert = start(world, daemons)
    world.network.servers["lab"].machine.set(90, 90)
    daemons.told("resolved")
    world.telegram.press(alert, "Snooze 8 h")
    assert (daemons.until(lambda: world.telegram.toasts), daemons.fleet()["my lab"]["snoozed_until"]) == (
        ["That alert is over."],
        None,
    )


def test_a_digest_is_never_due_in_the_future_when_the_clocks_go_forward():
    table = TelegramTable(digest="daily", digest_at="02:30", time_zone="Europe/Berlin")
    now = datetime.fromisoformat("2027-03-28T03:10+02:00").timestamp()
    assert last_due(table, now) <= now


def test_the_shell_snoozes_and_the_alert_comes_back_when_that_ends(world, daemons):
    start(world, daemons)
    assert daemons.command("snooze", "my lab", "30d").returncode == 2
    assert "snoozed until" in daemons.command("snooze", "my lab", "2s").stdout
    assert daemons.until_messages(2)[1].kind == "gpu-idle-reminder"


def test_strangers_and_stale_commands_are_not_heard(world, daemons, talk):
    alert = start(world, daemons, allowed_users=[7])
    world.telegram.chats.add(99)
    world.telegram.say("/snooze my lab 1h", 99)
    world.telegram.say("/snooze my lab 1h", CHAT, user=8)
    world.telegram.say("/snooze@another_bot my lab 1h", CHAT)
    world.telegram.say("/snooze my lab 1h", CHAT, age=3600)
    world.telegram.press(alert, "Snooze 8 h", user=8)
    assert "snoozed" not in talk("/status")
    assert (len(world.telegram.messages), world.telegram.edits, world.telegram.toasts) == (
        2,
        [],
        ["This bot does not take answers from you."],
    )


def test_another_poller_is_explained_and_stops_no_alert(world, daemons, talk):
    world.telegram.other_poller = True
    assert start(world, daemons).loud
    assert "a bot of its own" in daemons.until(lambda: daemons.events("commands cannot be heard"))[0]["error"]
    world.telegram.other_poller = False
    assert "/status" in talk("/start")


def test_one_conflict_just_after_a_start_is_no_rival(world, daemons, talk):
    def conflict_once(fields):
        del world.telegram._on_getupdates
        raise Refusal(409, "Conflict: terminated by other getUpdates request")

    world.telegram._on_getupdates = conflict_once
    start(world, daemons)
    assert "my lab" in talk("/status")
    assert daemons.events("commands cannot be heard") == []


def test_buttons_and_commands_work_in_a_chat_given_by_name(world, daemons):
    world.telegram.chats.add(-100)
    world.telegram.about[-100] = {"username": "gpu_alerts"}
    alert = start(world, daemons, chat_id="@GPU_alerts")
    daemons.until(lambda: world.telegram.photos)
    daemons.stop()
    daemons.start()
    world.telegram.press(alert, "Snooze 1 h")
    assert "User 7 snoozed it" in daemons.until(lambda: world.telegram.edits)[0].text
    world.telegram.say("/status", -100)
    assert "snoozed until" in daemons.until_messages(3)[2].text


def test_without_commands_there_is_no_polling_and_a_failed_chart_costs_nothing(world, daemons):
    world.network.add("lab", 0)
    world.configure(
        **QUICK, policy=LOUD_SOON | {"remind_after": "2s"}, host=[{"name": "lab", "usd_per_hour": 1}]
    )
    world.telegram._on_sendphoto = lambda fields: (_ for _ in ()).throw(ConnectionError())
    daemons.start()
    daemons.until(lambda: daemons.events("no chart was sent"))
    assert "reply_markup" not in daemons.until_messages(2)[0].fields
    assert not any("getUpdates" in request.path for request in world.telegram.requests)


def test_five_hundred_idle_workloads_are_listed_costliest_first(world, daemons):
    world.runpod.page_size = None
    for number in range(500):
        world.runpod.add_pod(f"pod-{number} <&>", None, runtime={"gpus": [{"util": 0}]}, cost=number + 1)
    world.telegram.chats.add(-100)
    policy = {"advisory_after": "1s", "escalation_after": "4s", "backstop_after": "4s"}
    world.configure(
        sample_every="1s",
        discover_every="1s",
        policy=policy,
        runpod=[world.runpod_table()],
        telegram=world.telegram_table(chat_id=-100),
    )
    daemons.start()
    quiet, loud, *_ = daemons.until_messages(2)
    assert len(daemons.alerts()) == 1000
    assert (quiet.loud, "500 workloads are idle" in quiet.text, loud.loud) == (False, True, True)
    assert [each.text.splitlines()[2][:13] for each in (quiet, loud)] == ["• pod-499 <&>"] * 2


def test_the_digest_comes_once_and_adds_stopped_pods(world, daemons):
    world.runpod.add_pod("live", None, runtime={"gpus": [{"util": 0}]})
    world.runpod.add_pod("parked", None, status="EXITED", mounts={"persistent": {"size": 500, "path": "/w"}})
    world.configure(**QUICK, runpod=[world.runpod_table()], telegram=world.telegram_table(digest="daily"))
    daemons.start()
    daemons.sweeps(10)
    daemons.stop()
    with closing(sqlite3.connect(world.state_dir / "state.db")) as database, database:
        database.execute("UPDATE metadata SET value = value - 86400 WHERE name = 'last digest of telegram'")
    daemons.start()
    [digest] = daemons.until_messages(1)
    daemons.sweeps(10)
    assert (digest.loud, "• live" in digest.text, "• parked: $100" in digest.text, len(daemons.alerts())) == (
        False,
        True,
        True,
        1,
    )


@pytest.mark.parametrize(
    ("digest", "due"), [("daily", "2026-12-24T09:00+01:00"), ("weekly", "2026-12-21T09:00+01:00")]
)
def test_when_a_digest_is_due(digest, due):
    now = datetime.fromisoformat("2026-12-25T08:59+01:00").timestamp()
    assert (
        last_due(TelegramTable(digest=digest, time_zone="Europe/Berlin"), now)
        == datetime.fromisoformat(due).timestamp()
    )


def test_namesakes_are_told_apart_and_an_array_is_snoozed_by_its_id(world, daemons, talk):
    world.network.add("n1", 0, 0)
    tasks = (
        slurm_job(7 + n, "sweep", "n1", f"gpu:1(IDX:{n})", array_job_id=6, array_task_id=n) for n in (0, 1)
    )
    world.network.add("login").machine.run_jobs(*tasks)
    cluster = {"name": "c", "login": "login", "users": ["*"]}
    world.configure(**QUICK, slurm=[cluster], telegram=world.telegram_table(commands=True))
    daemons.start()
    daemons.until(lambda: "sweep (6_1)" in daemons.command("report").stdout)
    talk("/snooze sweep (6_1) 1h")
    assert re.findall("(.*): snoozed", daemons.command("status").stdout) == ["sweep (6_1)"]
    assert "• sweep (6_0): " in talk("/status")
    assert "(2 workloads)" in daemons.command("snooze", "6", "1h").stdout


def test_the_snooze_of_a_stopped_pod_can_be_ended(world, daemons):
    pod = world.runpod.add_pod("pod", None, runtime={"gpus": [{"util": 0}]})
    world.configure(**QUICK, runpod=[world.runpod_table()])
    daemons.start()
    daemons.until_state("pod", "idle")
    daemons.command("snooze", "pod", "1h")
    pod["status"] = "EXITED"
    daemons.until(lambda: not daemons.fleet())
    assert [daemons.command("snooze", "pod", "0").returncode for _ in range(2)] == [0, 1]


def test_commands_follow_a_group_that_becomes_a_supergroup(world, daemons):
    world.network.add("lab", 90)
    world.telegram.chats |= {-5, -1005}
    world.configure(**QUICK, host=[{"name": "lab"}], telegram=world.telegram_table(commands=True, chat_id=-5))
    daemons.start()
    world.telegram.say("", -5, migrate_to_chat_id=-1005)
    world.telegram.say("/help", -1005)
    assert daemons.until_messages(1)[0].chat == -1005


def test_doctor_and_status_show_another_poller(world, daemons):
    world.network.add("lab", 90)
    world.configure(**QUICK, host=[{"name": "lab"}], telegram=world.telegram_table(commands=True))
    world.telegram.other_poller = True
    alone = daemons.command("doctor")
    assert (alone.returncode, "shows only while the daemon runs" in alone.stdout) == (0, True)
    daemons.start()
    daemons.until(lambda: "may go unheard" in daemons.command("status").stdout)
    assert "Another program polls" in daemons.command("doctor").stdout


def test_an_alert_that_was_snoozed_while_it_waited_does_not_ring_after_a_restart(world, daemons):
    world.runpod.add_pod("pod", None, runtime={"gpus": [{"util": 0}]})
    world.configure(**QUICK, policy=LOUD_SOON, runpod=[world.runpod_table()])
    world.telegram.outage = HANG_UP
    daemons.start()
    daemons.until(daemons.alerts)
    daemons.stop()
    daemons.command("snooze", "pod", "1h")
    world.telegram.outage = None
    daemons.start()
    assert not daemons.told("gpu-idle-escalation").loud


def test_an_alert_that_telegram_keeps_refusing_holds_no_chart_back(world, daemons):
    world.network.add("odd", 0)
    lab = world.network.add("lab", 90).machine
    world.configure(
        **QUICK, policy=LOUD_SOON, host=[{"name": name, "usd_per_hour": 1} for name in ("odd", "lab")]
    )
    world.telegram.mishaps.extend([failure(400, "Bad Request: SOMETHING_NEW")] * 2)
    daemons.start()
    daemons.until(lambda: daemons.events("alerts are waiting"))
    lab.set(0)
    assert (len(daemons.until(lambda: world.telegram.photos)), len(world.telegram.messages)) == (1, 1)
