import pytest

from tests.support.timeline import Life, card, gpus, seen
from watchdog.model import Sample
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
