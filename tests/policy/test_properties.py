from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.support.timeline import MINUTE, Life, busy, down, each, failing, gpus, idle, powered
from watchdog.store.forms.state import WORKLOAD_STATE

UNKNOWN = [failing(), each(0, None), each(0), each(), down(1)]
ANY = [
    *UNKNOWN,
    idle(1, "upload"),
    idle(1, "train"),
    idle(),
    busy(),
    each(90, 0),
    powered((100, 0, 100), (0, 0, 90)),
]


def lives(minutes):
    stretch = st.builds(
        lambda one, length: one * length, st.sampled_from(minutes), st.sampled_from([1, 2, 9, 12, 35, 70])
    )
    return st.lists(st.one_of(stretch, stretch, stretch, st.sampled_from(["restart", "jump"])), max_size=14)


thresholds = st.fixed_dictionaries(
    {"once_per_phase": st.booleans()},
    optional={
        f"{tier}_after": st.sampled_from([0, 5 * MINUTE, 40 * MINUTE])
        for tier in ("advisory", "escalation", "backstop", "remind", "partial", "hang")
    },
)


def live(steps, thresholds, after_each=lambda life: None):
    life = Life(gpus(2), **thresholds)
    life.born = 0
    for step in steps:
        if step == "restart":
            life.restart().born = life.minute
        elif step == "jump":
            life.skew += 7200
        else:
            for minute in step:
                after_each(life.play([minute]))
    return life


@given(lives(UNKNOWN), thresholds)
def test_unknown_samples_alone_never_cause_an_idle_alert(steps, thresholds):
    assert {kind for _, kind in live(steps, thresholds).told} <= {"gpu-unobservable", "gpu-fault", "resolved"}


@given(lives(ANY), thresholds)
def test_idle_time_never_exceeds_the_workloads_age(steps, thresholds):
    def check(life):
        assert not life.episode or life.episode.seconds <= (life.minute - life.born) * MINUTE

    live(steps, thresholds, check)


@given(lives(ANY), thresholds)
def test_no_tier_fires_twice_in_an_episode_and_everything_can_be_worded(steps, thresholds):
    life = live(steps, thresholds)
    fired = Counter((a.episode, a.kind, a.loud) for _, a in life.alerts if not a.repeat)
    assert [text.splitlines()[-1] for text in life.texts] == [f"[{kind}]" for _, kind in life.told]
    assert set(fired.values()) <= {1}


@given(lives(ANY), thresholds)
def test_saving_and_loading_the_state_changes_nothing(steps, thresholds):
    def through_the_store(life):
        life.resume(WORKLOAD_STATE.load(WORKLOAD_STATE.dump(life.state)))

    plain, stored = live(steps, thresholds), live(steps, thresholds, through_the_store)
    assert (stored.alerts, stored.state) == (plain.alerts, plain.state)
