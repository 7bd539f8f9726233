import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.policy.test_properties import ANY, live, lives, thresholds
from tests.support.timeline import HOUR, MINUTE, Life, busy, each, failing, gpus, idle, powered
from watchdog.engine.forecast import NoAlert
from watchdog.model import Barrier
from watchdog.policy.silences import Silence

SPINNING = (100, 0, 120)


def what_then_happens(life, minute, most=3000):
    sent, asked = len(life.alerts), life.minute - 1
    while len(life.alerts) == sent and life.minute - asked <= most:
        life.play(minute)
    return next(((a.kind, a.loud, (at - asked) * MINUTE) for at, a in life.alerts[sent:]), None)


def foreseen(life, most=3000):
    coming = life.forecast()
    soon = not isinstance(coming, NoAlert) and coming.seconds <= most * MINUTE
    return (coming.alert.kind, coming.alert.loud, coming.seconds) if soon else None


@pytest.mark.parametrize(
    ("count", "minute"),
    [
        (8, idle(1, "upload")),
        (1, idle()),
        (1, failing()),
        (8, each(95, *[0] * 7)),
        (8, powered(*[SPINNING] * 8)),
    ],
)
def test_it_is_what_then_happens(count, minute):
    life = Life(gpus(count)).play(minute * 5)
    for _ in range(4):
        assert foreseen(life) == what_then_happens(life, minute) is not None


@settings(max_examples=40)
@given(lives(ANY), thresholds, st.sampled_from([minute for minute in ANY if minute[0]]))
def test_it_is_what_then_happens_after_any_life(steps, thresholds, minute):
    life = live(steps, thresholds).play(minute)
    assert foreseen(life, 300) == what_then_happens(life, minute, 300)


def test_sparse_work_is_not_promised_an_advisory_that_will_not_come():
    life = Life(gpus(1)).play(*[idle(11) + busy()] * 2, idle(2))
    assert foreseen(life) == what_then_happens(life, idle()) == ("gpu-idle-advisory", False, 35 * MINUTE)


def test_after_a_stray_busy_sample_more_of_the_same_is_work():
    assert foreseen(Life(gpus(1)).play(idle(20), busy())) is None
    assert foreseen(Life(gpus(1)).play(idle(40), busy())) == ("resolved", False, MINUTE)


def test_it_waits_out_a_snooze_of_days():
    life = Life(gpus(1)).play(idle(5))
    life.silences = [Silence(life.now.epoch + 6 * 24 * HOUR)]
    coming = life.forecast()
    assert (coming.alert.kind, coming.seconds) == (
        "gpu-idle-escalation",
        pytest.approx(6 * 24 * HOUR, abs=10 * MINUTE),
    )


@pytest.mark.parametrize(
    ("life", "why"),
    [
        (Life(gpus(1)).play(busy(3)), NoAlert.WORKING),
        (Life(gpus(1), low_use_after=0).play(each(5.2)), NoAlert.WORKING),
        (Life(gpus(1), backstop_after=0).play(idle(40)), NoAlert.BACKSTOP_OFF),
        (Life(gpus(1), remind_after=0).play(idle(130)), NoAlert.REMINDERS_OFF),
        (Life(gpus(1), once_per_phase=True).play(idle(130), busy(2), idle(2)), NoAlert.ONCE_PER_PHASE),
        (Life(gpus(1), ignore=True), NoAlert.IGNORED),
        (Life(gpus(1)), NoAlert.NOT_SAMPLED),
        (Life(gpus(1, stage="queued")).play(failing()), NoAlert.QUEUED),
        (Life(gpus(1), unobservable_after=0).play(failing()), NoAlert.UNOBSERVABLE_OFF),
        (Life(gpus(1)).play(failing(barrier=Barrier("gateway"))), NoAlert.BEHIND_BARRIER),
        (Life(gpus(2), loud_gpu_hours=0).play(each(90, 0, minutes=50)), NoAlert.NO_LOUD_TIER),
        (Life(gpus(1), advisory_after=900 * HOUR).play(idle()), NoAlert.BEYOND_HORIZON),
    ],
)
def test_it_says_why_there_will_be_nothing(life, why):
    assert life.forecast() is why
