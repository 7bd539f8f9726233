"""Silence means that all is well, no all-clear is false, and a flapping cause raises no storm."""

from dataclasses import replace

import pytest

from tests.support.timeline import SOURCE, START, Life, busy, card, failing, gpus, idle, seen
from watchdog.engine import events
from watchdog.engine.records import Records
from watchdog.model import Listing, Moment, Outcome, Sample, Source
from watchdog.model.listing import EVERYTHING
from watchdog.policy.silences import Silence
from watchdog.policy.thresholds import Rulebook
from watchdog.text import hide, scrub

ADVISORY, DAY = "gpu-idle-advisory", 24 * 60


def sweep(life, samples, listing=None):
    """Plays each sample with a tick after it and, if given, a listing before it."""
    for make in samples:
        if listing:
            life.take(events.Listed(SOURCE.key, listing))
        life.play([make]).take(events.Tick())
    return life


def faulty(minutes):
    return seen(lambda _: Sample((card(0, None, fault="requires reset"),)), minutes)


def test_a_workload_that_is_simply_not_sampled_turns_unknown_and_is_reported():
    life = sweep(Life(gpus(1)), busy(5) + [None] * 30)
    assert (life.state.status, [kind for _, kind in life.told]) == ("unknown", ["gpu-unobservable"])
    assert "samples have stopped coming" in life.texts[0]


def test_an_idle_host_that_answers_two_minutes_in_twenty_is_told_in_two_hours_and_rings_in_six():
    alerts = Life(gpus(1)).play((idle(2) + failing(18)) * 18).alerts
    assert alerts[0][0] <= 120
    assert any(alert.loud for _, alert in alerts)


@pytest.mark.parametrize(("minutes", "told"), [(5, []), (180, ["watchdog-gap"])])
def test_the_daemons_own_downtime_is_told_at_start_up(minutes, told):
    life = Life(gpus(1), Records(last_tick=Moment(START - minutes * 60, 0, "an earlier boot")))
    assert [kind for _, kind in sweep(life, busy(3)).told] == told
    assert all("3 h" in text for text in life.texts)


def test_one_empty_listing_ends_nothing_and_resets_nothing():
    life = Life(gpus(1)).play(idle(35))
    since = life.episode.since
    life.list().play(idle(2)).list(life.workload).play(idle(5))
    assert (life.told, life.episode.since, life.state.in_crash_loop) == ([(30, ADVISORY)], since, False)


def test_a_lane_that_is_empty_while_its_machines_answer_is_believed_after_blind_after():
    life = sweep(Life(gpus(1)).play(idle(35)), idle(15), Listing())
    assert life.told == [(30, ADVISORY), (45, "resolved")]


def test_a_workload_that_comes_back_keeps_its_clock_and_is_no_crash_loop():
    life = Life(gpus(1)).play(idle(20))
    for _ in range(3):
        life.end().list(life.workload).play(idle(4))
    assert (life.told, life.state.in_crash_loop) == ([(30, ADVISORY)], False)


def test_a_fault_is_not_said_to_be_over_because_its_job_ended():
    life = Life(gpus(1)).play(faulty(5)).end()
    assert life.alerts[-1][1].facts.outcome is Outcome.ENDED
    assert "✅" not in life.texts[-1]
    assert "not seen to recover" in life.texts[-1]


def test_a_restart_brings_no_tick_and_no_falling_total():
    life = Life(gpus(1)).play(idle(101)).restart().play(idle(31))
    assert "✅" not in "".join(life.texts)
    assert "also idle for 1 h 40 min before it restarted: about $22 in all" in life.texts[-1]


def test_a_renamed_source_keeps_its_clocks_and_snoozes():
    job = replace(gpus(1), id=f"{SOURCE.key}:7:1", lineage=f"{SOURCE.key}:7")
    life = Life(job)
    life.silences = [Silence(START + 40 * 60)]
    life.play(idle(20))
    renamed = Source(SOURCE.lane, "renamed")
    life.take(events.Configured(Rulebook(), [renamed]))
    listed = replace(job, id=f"{renamed.key}:7:1", lineage=f"{renamed.key}:7")
    life.take(events.Listed(renamed.key, Listing((listed,)))).play(idle(20))
    assert (life.told, life.episode.since) == ([], START)

    # It is wrongly taken to have ended, and comes back.
    other = replace(listed, id=f"{renamed.key}:8:1", lineage=f"{renamed.key}:8")
    for workloads in ((other,), (other,), (other, listed)):
        life.take(events.Listed(renamed.key, Listing(workloads)))
    assert life.episode.since == START


def flap_lane(life, bad, good):
    sweep(life, busy(bad), Listing(errors={EVERYTHING: "HTTP 500"}))
    sweep(life, busy(good), Listing((life.workload,)))


FLAPS = {
    "lane": (flap_lane, 12, 2),
    "host": (lambda life, bad, good: life.play(failing(bad), busy(good)), 22, 3),
    "card": (lambda life, bad, good: life.play(faulty(bad), busy(good)), 2, 1),
    "slow card": (lambda life, bad, good: life.play(faulty(bad), busy(good)), 10, 10),
}


@pytest.mark.parametrize("cause", FLAPS)
def test_a_flapping_cause_is_a_few_alerts_of_which_one_says_so(cause):
    (flap, bad, good), life = FLAPS[cause], Life(gpus(1))
    for _ in range(12):
        flap(life, bad, good)
    assert 1 <= len(life.told) <= 4
    while life.minute < DAY:
        flap(life, bad, good)
    assert len(life.told) <= 12
    assert any("flapping" in text for text in life.texts)
    flap(life, 0, 180)
    assert life.told[-1][1] == "resolved"


def test_only_the_secrets_that_we_hold_are_hidden():
    names = "rpa_silicon_kmesh_8x8x8 20261225:ablation_lr3e-4_warmup500_seed17_bf16"
    hide(secret := "rpa_ABCDEFGHIJKLMNOPQRSTUVWXYZ012345")
    assert scrub(f"{names} {secret}") == f"{names} [hidden]"
