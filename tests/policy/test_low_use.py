import pytest

from tests.support.timeline import HOUR, MINUTE, Life, at, busy, down, each, failing, gpus, idle, run
from watchdog.engine.records import Judged
from watchdog.model import Condition
from watchdog.policy.thresholds import Layer, merge
from watchdog.wording.status import workload_row

LOW, ADVISORY, ESCALATION = "gpu-low-use", "gpu-idle-advisory", "gpu-idle-escalation"


def bursts(times, work, rest):
    return (idle(rest) + busy(work)) * times


def test_a_steady_few_percent_is_told_once_after_an_hour_with_its_unused_share():
    life = Life(gpus(2)).play(at(10, 8 * 60))
    assert life.told == [(60, LOW)]
    alert = life.alerts[0][1]
    assert (alert.loud, alert.seconds, alert.wasted_usd) == (False, HOUR, pytest.approx(18))
    assert "Its busiest GPU averaged 10% over the last 1 h" in life.texts[0]
    assert "The unused share costs $18.00/h" in life.texts[0]
    row = workload_row(life.tracked)
    assert (row["state"], row["low_use"], row["idle_seconds"]) == ("busy", True, 0)


@pytest.mark.parametrize(
    "stretches",
    [
        [at(21, 300)],
        [each(10, 60, minutes=300)],
        [at(10, 59), busy(60)],
        [at(10, 300, encoders=1)],
        [(at(10, 20) + at(0, 1, encoders=1)) * 10],
        [each(10, None, minutes=300)],
        [at(10, 40), down(40), at(10, 40)],
        [at(10, 15), failing(15), at(10, 40)],
    ],
    ids=[
        "above",
        "one card works",
        "warm-up",
        "video",
        "some video",
        "unread card",
        "long gap",
        "unknown time",
    ],
)
def test_what_is_not_low_use(stretches):
    assert run(gpus(len(stretches[0][0](1).gpus)), *stretches) == []


def test_idleness_with_strays_is_idleness():
    assert run(gpus(1), (idle(11) + at(20)) * 9) == [(30, ADVISORY)]


def test_work_that_has_just_begun_is_not_told_that_it_was_low():
    assert run(gpus(1), idle(55), busy(60)) == [(30, ADVISORY), (56, "resolved")]


def test_it_ends_only_when_the_mean_passes_one_and_a_half_times_the_limit():
    life = Life(gpus(1)).play(at(10, 70), at(28, 120))
    assert life.told == [(60, LOW)]
    assert life.play(busy(5)).told[1:] == [(191, "resolved")]
    assert "makes more use of its GPUs now" in life.texts[1]
    assert not workload_row(life.tracked)["low_use"]


@pytest.mark.parametrize(("work", "rest"), [(1, 9), (2, 20), (4, 40), (5, 50)])
def test_a_job_that_works_in_bursts_is_one_finding(work, rest):
    told = [kind for _, kind in run(gpus(1), bursts(24 * 60 // (work + rest), work, rest))]
    assert told[-1] == LOW
    assert told[:-1] in ([], [ADVISORY, "resolved"])


def test_when_the_bursts_stop_the_advisory_follows_and_the_loud_tier_is_on_time():
    life = Life(gpus(1)).play(bursts(10, 2, 18), idle(121))
    assert [kind for _, kind in life.told] == [LOW, ADVISORY, ESCALATION]
    assert life.told[-1][0] == 200 + 120
    assert not workload_row(life.tracked)["low_use"]


def test_a_day_of_swings_is_a_handful_of_alerts():
    assert len(run(gpus(1), (at(10, 65) + busy(20)) * 17)) <= 6


@pytest.mark.parametrize(
    ("thresholds", "told"),
    [
        ({"low_use_after": 0}, []),
        ({"low_use_percent": 0}, []),
        ({"ignore": True}, []),
        ({"advisory_after": 0}, []),
        ({"idle_percent": 1}, []),
        ({"advisory_after": 3 * HOUR}, [(180, LOW)]),
        ({"idle_percent": 1, "low_use_percent": 15}, [(60, LOW)]),
        ({"advisory_after": 0, "low_use_after": 20 * MINUTE}, [(20, LOW)]),
    ],
)
def test_the_opt_outs_of_idleness_cover_it(thresholds, told):
    assert run(gpus(1), at(10, 240), **thresholds) == told


def test_a_rules_opt_out_prevails_over_the_fleets_own_keys():
    fleet = Layer("[policy]", {"low_use_after": 1800.0, "unused_runs": 3})
    thresholds, _ = merge([fleet, Layer("rule 1", {"advisory_after": 0})])
    assert (thresholds.low_use_after, thresholds.unused_runs) == (0, 0)


def test_declared_idleness_delays_it():
    assert run(gpus(1, idle_ok=2 * HOUR), at(10, 240)) == [(150, LOW)]


def test_the_forecast_names_it():
    coming = Life(gpus(1)).play(at(10, 21)).forecast()
    assert (coming.alert.kind, coming.seconds) == (LOW, 40 * MINUTE)


def booked(life, *stretches):
    """Returns the GPU-hours that each cause adds to the history."""
    hours, handle = {}, life.engine.handle

    def handle_and_book(event, now):
        outputs = handle(event, now)
        for waste in (waste for output in outputs if isinstance(output, Judged) for waste in output.waste):
            hours[waste.cause] = hours.get(waste.cause, 0) + waste.gpus * waste.seconds / HOUR
        return outputs

    life.engine.handle = handle_and_book
    life.play(*stretches)
    return hours


def test_its_unused_share_is_booked_from_its_start_and_never_as_idle_time():
    assert booked(Life(gpus(2)), at(10, 181)) == {"low-use": pytest.approx(2 * 3 * 0.9)}
    assert booked(Life(gpus(2)), at(10, 50)) == {}
    assert booked(Life(gpus(2)), each(10, 0, minutes=181)) == {
        "low-use": pytest.approx(3 * 0.9),
        "partial": pytest.approx(3),
    }


def test_a_hang_is_booked_from_its_start():
    spinning = at(100, 61, mem_util=0, power_w=120, power_limit_w=700)
    assert booked(Life(gpus(2)), spinning) == {"hung": pytest.approx(2)}


def test_a_hang_is_not_booked_back_over_time_that_was_unobserved():
    spinning = at(100, 20, mem_util=0, power_w=120, power_limit_w=700)
    assert booked(Life(gpus(1)), spinning, failing(5), spinning) == {"hung": pytest.approx(39 / 60)}


def test_a_stray_after_hours_of_idleness_is_not_more_use():
    life = Life(gpus(1)).play(at(10, 70), idle(200), busy(1), idle(30))
    assert [kind for _, kind in life.told] == [LOW, ADVISORY, ESCALATION]
    assert life.play(busy(30)).told[3:] == [(302, "resolved"), (318, "resolved")]


@pytest.mark.parametrize(("work", "rest"), [(5, 70), (10, 90)])
def test_pauses_longer_than_the_window_are_learnt(work, rest):
    life = Life(gpus(1)).play(bursts(12, work, rest))
    assert [kind for _, kind in life.told] == [ADVISORY, "resolved", LOW]
    assert life.state.timers[Condition.LOW_USE].seconds >= 11 * (work + rest) * MINUTE


def test_a_pause_half_as_long_again_as_any_before_is_idleness():
    life = Life(gpus(1)).play(bursts(3, 5, 70), idle(121))
    assert life.told[3:] == [(225 + 105, ADVISORY), (225 + 120, ESCALATION)]


def test_a_hang_after_it_is_not_called_more_use():
    life = Life(gpus(1)).play(at(10, 70), at(100, 20, mem_util=0, power_w=100, power_limit_w=700))
    assert "reads 100% now, though it draws little power and may be hung" in life.texts[1]


def test_a_job_that_has_just_got_going_is_not_told_at_its_first_dip():
    assert run(gpus(1), at(8, 52), (busy(5) + idle(1)) * 20) == []


def test_a_lowered_limit_is_not_more_use():
    life = Life(gpus(1)).play(at(10, 70)).configure(low_use_percent=5).play(at(10, 5))
    assert "is no longer watched for this" in life.texts[1]


def test_a_dear_job_in_bursts_does_not_ring_in_each_pause():
    life = Life(gpus(8), escalate_at_usd=50, remind_after=0).play(bursts(10, 5, 45))
    assert [kind for _, kind in life.told] == [ADVISORY, ESCALATION, "resolved", LOW]
    assert life.alerts[-1][1].loud
    assert life.play(idle(70)).told[4:] == [(500 + 67, ESCALATION)]


def test_it_does_not_ring_in_a_phase_that_has_had_its_one_escalation():
    life = Life(gpus(8), escalate_at_usd=50, once_per_phase=True).play(bursts(4, 5, 45))
    assert [(str(alert.kind), alert.loud) for _, alert in life.alerts][3:] == [(LOW, False)]
