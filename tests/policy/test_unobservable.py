from dataclasses import replace

from tests.support.timeline import HOUR, MINUTE, START, Life, busy, card, each, failing, gpus, idle, run, seen
from watchdog.model import Barrier, Sample

UNSEEN, FAULT = "gpu-unobservable", "gpu-fault"


def test_an_unseen_workload_is_quiet_then_loud_then_resolved():
    life = Life(gpus(8)).play(failing(250, "the key was refused"), busy(12))
    assert [(minute, a.kind, a.loud) for minute, a in life.alerts] == [
        (20, UNSEEN, False),
        (120, UNSEEN, True),
        (240, UNSEEN, True),
        (260, "resolved", False),
    ]
    assert life.texts[0].splitlines()[:3] == [
        "🙈 train-7: 8×H100 out of sight for 20 min",
        "$80.00/h; about $1,920 for each further day",
        "Cause: the key was refused",
    ]


def test_that_clock_runs_down_while_it_is_seen():
    assert run(gpus(1), (failing(19) + busy(21)) * 20) == []
    assert run(gpus(1), failing(19), busy(2), failing(19)) == [(23, UNSEEN)]
    assert run(gpus(8), (idle() + failing(11)) * 3)[0][1] == UNSEEN


def test_queued_is_never_unobservable_and_booting_only_when_it_is_stuck():
    assert run(gpus(1, stage="queued"), failing(500)) == []
    assert run(gpus(1, stage="booting"), failing(60)) == [(45, UNSEEN)]


def test_what_a_barrier_hides_is_not_reported_one_by_one():
    assert run(gpus(1), failing(500, barrier=Barrier("gateway", "bastion"))) == []


def test_a_job_that_cannot_be_listed_is_not_blamed_past_its_time_limit():
    life = Life(gpus(8, deadline=START + 10 * MINUTE)).list(errors={"*": "down"}).play(idle(200))
    assert (life.told, life.state.status) == ([], "unknown")


def test_a_card_that_needs_a_reset_is_a_fault_and_not_also_unobservable():
    faulty = seen(lambda _: Sample((card(0), card(1, None, fault="requires reset"))), 130)
    life = Life(gpus(2)).play(faulty, each(0, 0, minutes=3))
    assert [(minute, a.kind, a.loud) for minute, a in life.alerts] == [
        (1, FAULT, False),
        (120, FAULT, True),
        (132, "resolved", False),
    ]
    assert "GPU 1 requires reset" in life.texts[0]


def test_a_card_that_leaves_the_list_is_a_fault_even_while_the_rest_work():
    life = Life(gpus(None)).play(each(90, 90, 90), each(90, 90, minutes=300))
    assert (life.told, life.state.status, "GPU-2" in life.texts[0]) == ([(2, FAULT)], "fault", True)


def test_a_failed_probe_or_a_reboot_with_fewer_cards_is_no_fault():
    rebooted = [lambda n: replace(each(90)[0](n), boot="new")] * 5
    assert run(gpus(None), each(90, 90), failing(5), each(90), each(90, 90), rebooted) == []


def test_declared_idleness_delays_the_idle_tiers_up_to_the_cap():
    assert [minute for minute, _ in run(gpus(8, idle_ok=90 * MINUTE), idle(160, "upload"))] == [120, 150]
    assert [minute for minute, _ in run(gpus(1, idle_ok=99 * HOUR), idle(100), idle_ok_cap=HOUR)] == [90]
    assert run(gpus(1, idle_ok=HOUR), failing(25)) == [(20, UNSEEN)]
