import pytest

from tests.support.timeline import MINUTE, Life, busy, each, failing, gpus, idle, powered, run

WIDTH, HANG, ADVISORY, ESCALATION = (
    "gpu-width-advisory",
    "gpu-hang-suspected",
    "gpu-idle-advisory",
    "gpu-idle-escalation",
)
WORKING, SPINNING, RESTING = (98, 45, 620), (100, 0, 120), (0, 0, 110)


def sounds(life):
    return [(minute, alert.kind, alert.loud) for minute, alert in life.alerts]


def test_idle_cards_beside_working_ones_are_named_and_priced_alone():
    life = Life(gpus(8)).play(each(95, 0, 0, 0, 95, 95, 0, 95, minutes=46))
    assert (sounds(life), life.state.status) == ([(45, WIDTH, False)], "partial")
    assert life.texts[0].splitlines()[:2] == [
        "🪫 train-7: 4 of 8×H100 idle for 45 min, about $30 so far",
        "Idle: GPUs 1–3, 6, at $40.00/h; about $960 for each further day",
    ]


def test_seven_idle_cards_of_eight_turn_loud_after_sixteen_gpu_hours():
    life = Life(gpus(8)).play(each(95, *[0] * 7, minutes=260), busy(2))
    assert sounds(life) == [
        (45, WIDTH, False),
        (138, WIDTH, True),
        (258, WIDTH, True),
        (261, "resolved", False),
    ]


def test_cards_that_take_turns_are_not_a_width_problem():
    assert run(gpus(2), *[each(90, 0, minutes=30) + each(0, 90, minutes=30)] * 5) == []


def test_only_cards_idle_all_along_are_named_and_a_blip_is_forgiven():
    life = Life(gpus(3)).play(each(90, 90, 0, minutes=20), each(90, 90, 50), each(90, 0, 0, minutes=25))
    assert (life.told, life.texts[0].splitlines()[1][:12]) == ([(45, WIDTH)], "Idle: GPU 2,")


def test_a_wholly_idle_workload_gets_no_width_advisory():
    assert run(gpus(8), idle(100)) == [(30, ADVISORY)]


def test_a_hang_after_real_work_is_loud_at_once_and_replaces_the_width_advisory():
    life = Life(gpus(4)).play(
        powered(*[WORKING] * 4, minutes=5), powered(RESTING, *[SPINNING] * 3, minutes=100)
    )
    assert (sounds(life), life.state.status, "may be hung" in life.texts[0]) == (
        [(35, HANG, True)],
        "hung",
        True,
    )
    assert life.play(powered(*[WORKING] * 4, minutes=2)).told[1:] == [(106, "resolved")]


def test_a_hang_with_no_work_seen_is_quiet_until_it_has_wasted_enough():
    life = Life(gpus(8), partial_after=20 * MINUTE).play(powered(RESTING, *[SPINNING] * 7, minutes=130))
    assert sounds(life) == [(30, HANG, False), (120, HANG, True)]


@pytest.mark.parametrize(
    "minutes",
    [
        pytest.param(powered((100, 12, 150), minutes=2), id="a small model has memory traffic"),
        pytest.param(powered((99, 0, 141), minutes=2), id="its kernels end"),
        pytest.param(powered((100, 0, 110)) + powered((100, 0, 170)), id="its power moves"),
        pytest.param(powered((100, 0, 148), minutes=2, limit=150), id="a power-capped card"),
        pytest.param(powered((100, 0, None), minutes=2), id="no power figure"),
        pytest.param(powered((100, 0, 15), minutes=2, limit=None), id="no power limit"),
        pytest.param(powered(SPINNING, WORKING, minutes=2), id="another card works"),
    ],
)
def test_what_is_no_hang(minutes):
    assert run(gpus(None), minutes * 200) == []


@pytest.mark.parametrize(
    ("cards", "status"),
    [((WORKING, RESTING), "partial"), ((SPINNING, RESTING), "hung"), ((WORKING, WORKING), "busy")],
)
def test_what_one_sample_can_show(cards, status):
    assert Life(gpus(2), one_look=True).play(powered(*cards)).state.status == status


def test_one_card_at_a_full_hundred_is_enough():
    assert run(gpus(2), powered(SPINNING, (97, 0, 120), minutes=31)) == [(30, HANG)]


def test_with_the_hang_alert_off_nothing_is_called_hung():
    life = Life(gpus(1), hang_after=0).play(idle(40), powered(SPINNING, minutes=60))
    assert ([kind for _, kind in life.told], "hung" in life.texts[1]) == ([ADVISORY, "resolved"], False)
    assert Life(gpus(1), one_look=True, hang_after=0).play(powered(SPINNING)).state.status == "busy"


def crashing(life, runs, minutes):
    for _ in range(runs):
        life.play(minutes).restart()
    return life


def test_a_crash_loop_is_alerted_on_its_summed_time():
    life = crashing(Life(gpus(1)), 30, failing(2) + idle(3))
    assert sounds(life) == [(32, ADVISORY, False), (122, ESCALATION, True)]
    assert life.texts[0].splitlines()[:2] == [
        "🔁 train-7: crash loop on 1×H100, about $5.33 so far",
        "It has not worked in 32 min and 6 restarts",
    ]
    assert life.play(busy(2)).told[2:] == [(151, "resolved")]


def test_a_crash_loop_that_was_never_seen_is_not_called_idle():
    assert crashing(Life(gpus(1)), 10, failing(5)).told == [(30, "gpu-unobservable")]


def test_runs_that_work_or_lie_far_apart_are_no_crash_loop():
    assert crashing(Life(gpus(1)), 30, idle(8) + busy(2)).told == []
    life = Life(gpus(1))
    for _ in range(10):
        life.play(idle(20)).restart(after=600)
    assert life.told == []


def test_runs_just_long_enough_for_an_advisory_still_escalate():
    assert ESCALATION in [kind for _, kind in crashing(Life(gpus(1)), 4, idle(45)).told]


def test_a_crash_loop_that_settles_becomes_an_ordinary_episode():
    life = crashing(Life(gpus(1)), 2, idle(2)).play(idle(130))
    assert [(alert.condition, alert.kind) for _, alert in life.alerts] == [
        ("crash-loop", ADVISORY),
        ("crash-loop", "resolved"),
        ("idle", ADVISORY),
        ("idle", ESCALATION),
    ]


def test_a_crash_loop_that_goes_out_of_sight_is_not_called_idle():
    life = crashing(Life(gpus(1)), 2, idle(2)).play(failing(200, "key refused"))
    assert ({kind for _, kind in life.told}, "key refused" in life.texts[0]) == (
        {"gpu-unobservable", "resolved"},
        True,
    )


def test_work_in_every_other_sample_is_no_hang():
    assert run(gpus(1), (powered(WORKING) + powered(SPINNING)) * 100) == []


def test_turning_a_verdict_off_closes_its_alert_truthfully():
    for cards, key in (((WORKING, RESTING), "partial_after"), ((SPINNING, SPINNING), "hang_after")):
        life = Life(gpus(2)).play(powered(*cards, minutes=50))
        life.configure(**{key: 0})
        assert "no longer watched for this" in life.play(powered(*cards)).texts[-1]


def test_an_idle_workload_that_starts_to_spin_is_not_said_to_work():
    life = Life(gpus(1)).play(idle(35), powered((100, 0, 120), minutes=2))
    assert "may be hung" in life.texts[1].splitlines()[0]


@pytest.mark.parametrize("pause", [4, 9, 19])
def test_a_dead_cards_clock_runs_on_while_its_sibling_pauses(pause):
    told = run(gpus(2), (each(90, 0, minutes=2) + each(0, 0, minutes=pause)) * 20, low_use_after=0)
    assert told[0][1] == "gpu-width-advisory"
    assert 45 <= told[0][0] <= 46 + pause


def test_a_long_pause_of_all_cards_is_not_held_against_those_that_wake_last():
    told = run(
        gpus(2), each(90, 0), each(0, 0, minutes=90), each(90, 0, minutes=3), busy(30), low_use_after=0
    )
    assert [kind for _, kind in told] == ["gpu-idle-advisory", "resolved"]


@pytest.mark.parametrize(
    ("before", "cards", "is_hang"),
    [
        ([], [(100, 0, 300), (100, 0, 300)], False),
        ([], [(100, 0, 300), (0, 0, 70)], True),
        ([(100, 60, 650)] * 2, [(100, 0, 300), (100, 0, 300)], True),
        ([(100, 60, 500)] * 2, [(100, 0, 300), (100, 0, 300)], False),
        ([], [(100, 0, 360), (0, 0, 70)], False),
    ],
)
def test_up_to_half_the_power_limit_is_a_hang_only_with_a_second_sign(before, cards, is_hang):
    told = run(gpus(2), powered(*before, minutes=3 * bool(before)), powered(*cards, minutes=40))
    assert [kind for _, kind in told] == ["gpu-hang-suspected"] * is_hang


@pytest.mark.parametrize(("burst", "told"), [(100, []), (20, [(45, "gpu-width-advisory")])])
def test_a_card_whose_strays_average_above_idle_percent_does_sparse_work(burst, told):
    assert run(gpus(2), (each(90, 0, minutes=11) + each(90, burst)) * 20) == told
