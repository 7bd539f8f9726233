"""`escalate_at_usd`, and totals that stay true."""

import pytest

from tests.support.timeline import HOUR, Life, at, busy, each, failing, gpus, idle, powered, run
from watchdog.engine import events
from watchdog.model import Condition, Machine
from watchdog.policy.silences import Silence

ADVISORY, ESCALATION, REMINDER = "gpu-idle-advisory", "gpu-idle-escalation", "gpu-idle-reminder"


def test_a_costly_machine_rings_when_it_has_wasted_the_sum_and_a_cheap_one_at_the_backstop():
    crashed = idle(125, "train")
    assert run(gpus(8, usd_per_hour=88.0), crashed, escalate_at_usd=50) == [(30, ADVISORY), (35, ESCALATION)]
    assert run(gpus(1, usd_per_hour=0.5), crashed, escalate_at_usd=50) == [(30, ADVISORY), (120, ESCALATION)]


@pytest.mark.parametrize(
    ("workload", "thresholds", "told"),
    [
        ({}, {}, [(30, ESCALATION), (150, REMINDER)]),
        ({}, {"advisory_after": 3 * HOUR}, [(180, ESCALATION)]),
        ({"idle_ok": 2 * HOUR}, {}, [(150, ESCALATION)]),
        ({}, {"ignore": True}, []),
        ({}, {"advisory_after": 0, "escalation_after": 0}, []),
    ],
)
def test_it_is_never_ahead_of_the_quiet_tier(workload, thresholds, told):
    assert run(gpus(8, **workload), idle(200), escalate_at_usd=1, **thresholds) == told


def test_it_yields_to_once_per_phase():
    told = run(gpus(8), idle(40), busy(30), idle(200), escalate_at_usd=1, once_per_phase=True)
    assert told == [(30, ESCALATION), (41, "resolved")]


@pytest.mark.parametrize(
    ("samples", "kind", "minutes"),
    [
        (at(10, 200), "gpu-low-use", [60, 167]),
        (each(90, 0, minutes=320), "gpu-width-advisory", [45, 300]),
        (powered((100, 0, 120), (100, 0, 120), minutes=200), "gpu-hang-suspected", [30, 150]),
    ],
)
def test_every_waste_turns_loud_at_the_sum(samples, kind, minutes):
    life = Life(gpus(2), escalate_at_usd=49.99).play(samples)
    assert life.told == [(minute, kind) for minute in minutes]
    assert [alert.loud for _, alert in life.alerts] == [False, True]


def test_time_out_of_sight_is_not_waste():
    life = Life(gpus(8), escalate_at_usd=1).play(failing(60))
    assert [(str(alert.kind), alert.loud, alert.wasted_usd) for _, alert in life.alerts] == [
        ("gpu-unobservable", False, None)
    ]


def on_it(life):
    life.silences = [Silence(life.now.epoch + 12 * HOUR, Condition.IDLE, life.episode.since)]
    return life


@pytest.mark.parametrize(("usd", "minute"), [(49.9, 60 + 188), (0, 60 + 720)])
def test_on_it_ends_once_five_times_the_sum_more_is_wasted(usd, minute):
    life = on_it(Life(gpus(8), escalate_at_usd=usd).play(idle(61, "upload"))).play(idle(730))
    assert next(at for at, kind in life.told if kind == REMINDER) == minute + 1


def test_a_price_that_comes_mid_episode_holds_for_all_of_it():
    life = Life(gpus(1, usd_per_hour=None)).play(idle(110)).change(usd_per_hour=6.0).play(idle(11))
    assert life.alerts[-1][1].wasted_usd == pytest.approx(12)


def play_done(life, minutes):
    for _ in range(minutes):
        life.play(idle(1, "done")).list(life.workload, machines=(Machine(life.workload, "running", ""),))
        life.take(events.MachinesRead(life.tracked.source))
    return life


def test_a_phase_named_done_carries_the_total_on():
    life = play_done(Life(gpus(8)).play(idle(40, "upload")), 25)
    assert life.told == [(30, ADVISORY), (61, "run-lingering")]
    assert life.alerts[-1][1].wasted_usd == pytest.approx(80)


def test_a_phase_named_done_does_not_end_on_it():
    life = play_done(on_it(Life(gpus(8)).play(idle(61, "upload"))), 730)
    assert life.told[:3] == [(30, ADVISORY), (60, ESCALATION), (61 + 720, "run-lingering")]
