import pytest

from tests.support.timeline import Life, card, gpus, seen
from watchdog.engine.forecast import NoAlert
from watchdog.model import Sample
from watchdog.reports.fleet_summary import by_state, summary
from watchdog.wording.conditions import steady_state
from watchdog.wording.status import workload_row

FREE = {"util": 0, "mem_mib": 3, "processes": 0}
DESKTOP = {"util": 12, "mem_mib": 600, "processes": 0}


def held(user, util=0):
    return {"util": util, "processes": 1, "user": user}


def cards(*each, minutes):
    return seen(lambda _: Sample(tuple(card(index, **more) for index, more in enumerate(each))), minutes)


def workstation():
    return Life(gpus(4, shared=True, started=None, owner="lab"))


@pytest.mark.parametrize("first", [FREE, DESKTOP, held("ada", 90)])
def test_a_free_card_is_not_waste(first):
    life = workstation().play(cards(first, FREE, FREE, FREE, minutes=300))
    assert life.told == []
    assert (life.state.idle_gpus, workload_row(life.tracked)["wasted_usd"]) == (0, 0)


def test_an_idle_card_names_its_user_and_only_it_is_priced():
    life = workstation().play(cards(FREE, held("ada"), FREE, FREE, minutes=31))
    assert life.told == [(30, "gpu-idle-advisory")]
    assert (
        "1 of 4×H100 idle for 30 min, about $5.00 so far\nIdle: GPU 1 (held by ada)\n$10.00/h"
        in life.texts[0]
    )
    life.play(cards(FREE, FREE, FREE, FREE, minutes=1))
    assert "has its idle GPUs free again" in life.texts[1]
    assert [alert.subject.owner for _, alert in life.alerts] == ["ada", "ada"]


def test_others_come_and_go_beside_an_idle_card():
    two, one = (
        cards(held("ada"), held("bo", 90), third, FREE, minutes=10) for third in (held("cy", 90), FREE)
    )
    life = workstation().play(two, one, two, one, two)
    assert life.told == [(45, "gpu-width-advisory")]
    assert "Idle: GPU 0 (held by ada)" in life.texts[0]
    life.play(cards(FREE, held("bo", 90), FREE, FREE, minutes=1))
    assert "has its idle GPUs free again" in life.texts[1]


def test_the_cards_of_several_users_are_the_hosts_alert():
    life = workstation().play(cards(held("ada"), held("bo"), held("bo"), FREE, minutes=31))
    assert "Idle: GPUs 0 (held by ada), 1–2 (held by bo)" in life.texts[0]
    assert life.alerts[0][1].subject.owner == "lab"


def test_memory_that_no_visible_process_holds_is_not_free():
    life = workstation().play(cards({"util": 0, "processes": 0}, FREE, FREE, FREE, minutes=31))
    assert "Idle: GPU 0\n" in life.texts[0]


def whose(life):
    return [(minute, str(alert.kind), alert.subject.owner) for minute, alert in life.alerts]


def test_nobody_inherits_the_idle_time_of_someone_who_has_left():
    life = workstation().play(
        cards(held("ada"), FREE, FREE, FREE, minutes=29), cards(FREE, held("bo"), FREE, FREE, minutes=60)
    )
    assert whose(life) == [(29 + 45, "gpu-width-advisory", "bo")]
    assert "The others are working" not in life.texts[0]


def test_each_user_hears_of_their_own_card_and_of_its_end():
    life = workstation().play(
        cards(held("ada"), FREE, FREE, FREE, minutes=29),
        cards(held("ada"), held("bo"), FREE, FREE, minutes=50),
        cards(held("ada", 90), held("bo"), FREE, FREE, minutes=5),
        cards(held("ada", 90), FREE, FREE, FREE, minutes=1),
    )
    assert whose(life) == [
        (30, "gpu-idle-advisory", "ada"),
        (74, "gpu-width-advisory", "bo"),
        (80, "resolved", "ada"),
        (84, "resolved", "bo"),
    ]
    assert "1 of 4×H100 idle for 30 min, about $5.00 so far\nIdle: GPU 0 (held by ada)\n" in life.texts[0]
    assert "Some of its GPUs sat idle for 1 h 18 min, about $13 in all" in life.texts[2]


@pytest.mark.parametrize(("first", "told"), [(0, (30, "gpu-idle-advisory")), (1, (45, "gpu-width-advisory"))])
def test_other_peoples_work_neither_ends_an_episode_nor_repeats_it(first, told):
    turns = [cards(held("ada"), other, FREE, FREE, minutes=50) for other in (FREE, held("bo", 90))] * 4
    life = Life(gpus(4, shared=True, started=None), escalation_after=0).play(*turns[first:])
    assert life.told == [told]
    assert steady_state(workload_row(life.tracked)) == "partial"


def test_a_further_users_idle_card_is_told_though_an_alert_is_open():
    life = workstation().play(
        cards(held("ada"), held("bo", 90), FREE, FREE, minutes=60),
        cards(held("ada"), held("bo", 90), held("cy"), held("ada"), minutes=120),
    )
    assert life.told == [(45, "gpu-width-advisory"), (105, "gpu-width-advisory")]
    assert "2 (held by cy)" in life.texts[1]


def spinning(user, watts):
    return held(user, 100) | {"mem_util": 0, "power_w": watts, "power_limit_w": 700}


@pytest.mark.parametrize(
    ("held_card", "words"), [(held("ada", 10), "barely used"), (spinning("ada", 100), "may be hung")]
)
def test_low_use_and_a_hang_name_the_user_and_only_their_cards(held_card, words):
    life = workstation().play(cards(held_card, FREE, FREE, FREE, minutes=61))
    assert f"1 of 4×H100 {words}" in life.texts[0]
    assert "GPU 0 (held by ada)" in life.texts[0]
    assert "$40.00/h" not in life.texts[0]
    assert life.alerts[0][1].subject.owner == "ada"


def test_someone_elses_job_is_no_sign_of_a_hang():
    life = workstation().play(
        cards(spinning("bo", 690), FREE, FREE, FREE, minutes=5),
        cards(FREE, FREE, FREE, FREE, minutes=1),
        cards(spinning("ada", 280), held("cy"), FREE, FREE, minutes=40),
    )
    assert life.told == []


def test_free_cards_are_neither_priced_in_the_summary_nor_forecast_as_idle():
    free = workstation().play(cards(FREE, FREE, FREE, FREE, minutes=2))
    one_held = workstation().play(cards(held("ada"), FREE, FREE, FREE, minutes=2))
    rows = [workload_row(life.tracked) for life in (free, one_held)]
    assert summary(rows, whole=True) == "2 workloads: 1 idle, 1 free. The idle ones cost $10.00/h."
    assert by_state(rows) == rows[::-1]
    assert free.forecast() is NoAlert.FREE
    assert one_held.forecast().seconds == 29 * 60


def test_status_adds_up_the_waste_of_all_its_users():
    life = workstation().play(
        cards(held("ada"), FREE, FREE, FREE, minutes=60),
        cards(held("ada"), held("bo"), FREE, FREE, minutes=61),
    )
    assert workload_row(life.tracked)["wasted_usd"] == pytest.approx(20 + 10)
