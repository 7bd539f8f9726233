from dataclasses import replace

import pytest

from tests.support.timeline import HOUR, MINUTE, START, Life, at, busy, down, each, failing, gpus, idle, run

ADVISORY, ESCALATION, REMINDER = "gpu-idle-advisory", "gpu-idle-escalation", "gpu-idle-reminder"


def test_a_wide_workload_in_a_cpu_phase_escalates_after_an_hour():
    life = Life(gpus(8)).play(idle(100, "upload"))
    assert life.told == [(30, ADVISORY), (60, ESCALATION)]
    assert [(a.loud, a.wasted_usd, a.circumstances.phase) for _, a in life.alerts] == [
        (False, 40, "upload"),
        (True, 80, "upload"),
    ]


@pytest.mark.parametrize(("count", "phase"), [(1, "upload"), (8, "Pre-Training"), (8, None), (8, "UNKNOWN")])
def test_any_other_workload_escalates_at_the_backstop(count, phase):
    assert run(gpus(count), idle(130, phase)) == [(30, ADVISORY), (120, ESCALATION)]


def test_reminders_come_at_doubling_waits_of_at_most_twelve_hours():
    told = run(gpus(8), idle(40 * 60, "upload"))
    assert [minute / 60 for minute, kind in told if kind == REMINDER] == [3, 7, 15, 27, 39]


def test_busy_workloads_are_left_alone():
    assert run(gpus(8), busy(300)) == []


def test_the_idle_threshold_is_inclusive():
    assert run(gpus(1), at(5, 31)) == [(30, ADVISORY)]
    assert run(gpus(1), at(6, 31)) == []


def test_one_blip_does_not_restart_the_clock():
    assert run(gpus(8), idle(20), busy(1), idle(15)) == [(30, ADVISORY)]


def test_a_second_busy_sample_within_ten_usable_ones_ends_the_episode():
    assert run(gpus(8), idle(10), busy(), idle(5), failing(4), idle(4), busy(), idle(31)) == [(55, ADVISORY)]


def test_strays_further_apart_do_not():
    assert run(gpus(8), idle(5), at(20), idle(10), at(20), idle(15)) == [(30, ADVISORY)]


def test_nothing_goes_out_on_a_busy_or_unknown_sample():
    assert run(gpus(8), idle(30), busy(), failing(2), idle()) == [(33, ADVISORY)]


def test_sparse_work_starts_the_episode_again():
    life = Life(gpus(1), low_use_after=0).play(*[idle(11) + busy()] * 20)
    assert life.told == []
    assert life.episode.since > START


def test_an_empty_card_counts_as_idle_and_as_zero_whatever_it_reads():
    assert run(gpus(1), busy(31, mem_mib=64)) == [(30, ADVISORY)]


def test_an_encoder_session_is_work():
    assert run(gpus(1), at(3, 60, encoders=2)) == []


def test_fewer_readable_cards_than_it_holds_is_never_idle():
    assert Life(gpus(4)).play(each(0, 0, 0, minutes=15)).episode is None
    assert Life(gpus(2)).play(each(0, None, minutes=15)).episode is None
    assert Life(gpus(None)).play(each(minutes=15)).episode is None
    assert Life(gpus(4)).play(each(0, 90)).state.status == "busy"


def test_a_host_is_held_to_the_most_cards_it_has_shown():
    assert Life(gpus(None)).play(each(90, 0), each(0, minutes=15)).episode is None


def test_a_short_gap_counts_and_a_long_one_pauses_the_clock():
    assert run(gpus(8), idle(11), down(9), idle(15)) == [(30, ADVISORY)]
    assert run(gpus(8), idle(11), down(10), idle(25)) == [(41, ADVISORY)]
    assert run(gpus(8), idle(11), failing(10), idle(25)) == [(41, ADVISORY)]


def test_a_slow_source_may_leave_three_of_its_intervals():
    slow = [lambda count: replace(idle()[0](count), interval=15 * MINUTE)]
    assert run(gpus(1), slow, down(39), slow) == [(40, ADVISORY)]


def test_a_very_long_gap_restarts_only_an_episode_that_has_not_alerted():
    assert run(gpus(8), idle(25), down(35), idle(31)) == [(90, ADVISORY)]
    life = Life(gpus(8)).play(idle(41, "upload"), down(600), idle(21))
    assert life.told == [(30, ADVISORY), (661, ESCALATION)]
    assert life.alerts[-1][1].wasted_usd == 80


@pytest.mark.parametrize("jump", [5 * HOUR, -5 * HOUR, 8 * MINUTE])
def test_a_jump_of_the_system_clock_is_no_idle_time(jump):
    life = Life(gpus(8)).play(idle(25))
    life.skew = jump
    assert life.play(idle(10)).told == [(30, ADVISORY)]


def test_a_reboot_of_the_control_host_pauses_the_clock():
    life = Life(gpus(8)).play(idle(21), down(4))
    life.clock = "second boot"
    assert life.play(idle(15)).told == [(35, ADVISORY)]


def test_a_change_of_phase_keeps_the_clock():
    assert run(gpus(8), idle(70, "train"), idle(5, "upload")) == [(30, ADVISORY), (70, ESCALATION)]


def test_work_resolves_an_announced_episode_and_a_new_one_is_reported_again():
    life = Life(gpus(8), low_use_after=0).play(idle(41), busy(5), idle(31))
    assert life.told == [(30, ADVISORY), (42, "resolved"), (76, ADVISORY)]
    assert (life.alerts[1][1].seconds, life.alerts[1][1].loud) == (40 * MINUTE, False)


@pytest.mark.parametrize(("minutes", "kinds"), [(20, []), (40, ["resolved"])])
def test_only_an_announced_episode_is_resolved_when_its_workload_goes(minutes, kinds):
    life = Life(gpus(8)).play(idle(minutes), failing(5))
    before = len(life.alerts)
    assert [kind for _, kind in life.end().told[before:]] == kinds


def test_tiers_that_fall_due_together_send_only_the_louder():
    assert run(gpus(8), idle(100, "upload"), advisory_after=HOUR) == [(60, ESCALATION)]


def test_zero_turns_one_tier_off():
    assert run(gpus(8), idle(100, "upload"), advisory_after=0) == [(60, ESCALATION)]
    assert run(gpus(8), idle(300, "upload"), escalation_after=0) == [(30, ADVISORY)]
    assert run(gpus(8), idle(95, "upload"), escalation_after=0, backstop_after=90 * MINUTE)[1] == (
        90,
        ESCALATION,
    )
    assert run(gpus(1), idle(300), backstop_after=0) == [(30, ADVISORY)]


def test_the_strict_policy_fires_once_per_phase_in_a_life():
    life = Life(gpus(8), once_per_phase=True, backstop_after=0, remind_after=0)
    life.play(idle(200, "upload"), busy(5), idle(100), idle(5, "score"))
    assert life.told == [(30, ADVISORY), (60, ESCALATION), (201, "resolved"), (305, ESCALATION)]
    assert life.state.idle.escalated_phases == ("upload", "score")


def test_an_ignored_workload_is_timed_but_never_reported():
    life = Life(gpus(8), ignore=True).play(idle(300))
    assert (life.told, life.episode.seconds) == ([], 299 * MINUTE)


def test_an_unpriced_workload_has_no_dollar_figure():
    assert Life(gpus(1, usd_per_hour=None)).play(idle(31)).alerts[0][1].wasted_usd is None


def test_a_booting_workload_is_starting():
    assert Life(gpus(1, stage="queued")).play(failing(200)).state.status == "starting"
    assert Life(gpus(1)).play(failing(5)).state.status == "starting"
    assert Life(gpus(1)).play(failing(15)).state.status == "unknown"


@pytest.mark.parametrize(
    ("count", "thresholds", "declared", "reminders"),
    [
        (8, {"advisory_after": 6 * 3600}, None, [360]),
        (1, {"advisory_after": 3 * 3600}, None, [360]),
        (8, {}, 5 * 3600, [360]),
        (8, {"escalation_after": 0}, None, []),
    ],
)
def test_reminders_wait_for_thresholds_that_were_raised_after_the_escalation(
    count, thresholds, declared, reminders
):
    life = Life(gpus(count)).play(idle(130, "upload")).change(idle_ok=declared)
    life.configure(**thresholds)
    assert life.play(idle(300)).told[2:] == [(minute, "gpu-idle-reminder") for minute in reminders]


@pytest.mark.parametrize(("backstop", "reminders"), [(0, []), (5 * HOUR, [(300, "gpu-idle-reminder")])])
def test_reminders_follow_the_backstop_of_several_gpus_outside_a_cpu_only_phase(backstop, reminders):
    life = Life(gpus(8)).play(idle(130, "train"))
    life.configure(backstop_after=backstop)
    assert life.play(idle(300)).told[2:] == reminders
