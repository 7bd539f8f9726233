from tests.support.timeline import HOUR, Life, busy, failing, gpus, idle
from watchdog.policy.silences import Silence

ADVISORY, ESCALATION, REMINDER = "gpu-idle-advisory", "gpu-idle-escalation", "gpu-idle-reminder"


def silenced(life, hours, *episode):
    life.silences = [Silence(life.now.epoch + hours * HOUR, *episode)]
    return life


def test_a_snooze_holds_alerts_back_and_the_loudest_comes_when_it_ends():
    assert silenced(Life(gpus(8)), 2).play(idle(130, "upload")).told == [(120, ESCALATION)]


def test_an_alert_that_is_still_true_comes_back_even_with_reminders_off():
    life = Life(gpus(8), remind_after=0).play(idle(70, "upload"))
    assert silenced(life, 1).play(idle(300)).told[2:] == [(130, REMINDER)]
    life = Life(gpus(1), backstop_after=0).play(idle(40))
    assert silenced(life, 1).play(idle(300)).told == [(30, ADVISORY), (100, ADVISORY)]
    life = Life(gpus(1)).play(failing(30))
    assert [minute for minute, _ in silenced(life, 1).play(failing(80)).told] == [20, 90]


def test_one_that_ended_meanwhile_is_resolved_and_does_not_come_back():
    life = Life(gpus(8)).play(idle(70, "upload"))
    assert silenced(life, 1).play(idle(10), busy(200)).told[2:] == [(81, "resolved")]


def test_on_it_stops_the_reminders_of_that_episode_alone():
    life = Life(gpus(8)).play(idle(61, "upload"))
    silenced(life, 12, "idle", life.episode.since)
    assert life.play(idle(13 * 60)).told[2:] == [(781, REMINDER)]
    silenced(life, 12, "idle", life.episode.since)
    assert [kind for _, kind in life.play(busy(2), idle(200)).told[3:]] == [
        "resolved",
        ADVISORY,
        ESCALATION,
        REMINDER,
    ]
