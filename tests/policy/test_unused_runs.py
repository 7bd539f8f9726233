from dataclasses import replace

import pytest

from tests.support.timeline import HOUR, Life, busy, failing, gpus, idle
from watchdog.engine import events
from watchdog.model.workload import Family

UNUSED = "gpu-unused-runs"


class Launcher(Life):
    """Starts runs, several at a time, each under a new id."""

    def __init__(self, **thresholds):
        self.launched = 0
        super().__init__(gpus(1, stage="queued"), **thresholds)
        self.list().list()

    def launch(self, samples, times=1, together=1, pause=0, boot=0, **fields):
        for _ in range(times):
            runs = [self._next(fields) for _ in range(together)]
            for _ in range(boot):
                self.list(*(replace(run, stage="booting") for run in runs))
                self.take(events.Sampled({run.id: failing()[0](1) for run in runs})).wait(1)
            self.list(*runs)
            for make in samples:
                self.take(events.Sampled({run.id: make(1) for run in runs})).take(events.Tick())
                self.minute += 1
            self.list().take(events.Sampled({run.id: failing()[0](1) for run in runs})).list()
            self.wait(pause)
        return self

    def wait(self, minutes):
        for _ in range(minutes):
            self.minute += 1
            self.take(events.Tick())
        return self

    def _next(self, fields):
        self.launched += 1
        key = f"run-{self.launched}"
        usual = {"id": key, "lineage": key, "provider_id": key, "owner": "ada", "started": self.now.epoch}
        return replace(
            gpus(1), **usual | {k: v(self.launched) if callable(v) else v for k, v in fields.items()}
        )


def test_fifty_array_tasks_are_one_message_with_the_count_and_the_total():
    life = Launcher().launch(idle(11), together=50, name=lambda n: f"task-{n}", family=Family("7", "sweep"))
    assert life.told == [(11, UNUSED)]
    assert "sweep: 50 runs ended without being seen to use a GPU, about $83" in life.texts[0]
    assert not life.alerts[0][1].loud


def test_the_same_broken_pod_is_told_at_its_fifth_run_and_summed_up_six_hours_after_its_last():
    life = Launcher().launch(idle(11), times=8).wait(361)
    assert life.told == [(55, UNUSED), (88 + 360, "resolved")]
    assert "8 runs sat idle for 1 h 20 min" in life.texts[1]


@pytest.mark.parametrize(
    "launch",
    [
        {"samples": idle(11), "times": 4},
        {"samples": idle(3), "times": 8},
        {"samples": idle(11), "times": 8, "pause": 100},
        {"samples": idle(5) + busy(1) + idle(5), "times": 8},
        {"samples": failing(11), "times": 8},
        {"samples": idle(2) + failing(9), "times": 40},
        {"samples": idle(11), "times": 8, "name": lambda n: f"job-{n}"},
        {"samples": idle(11), "times": 8, "owner": lambda n: f"user-{n}"},
        {"samples": idle(11), "times": 8, "started": 0.0},
        {"samples": idle(11), "times": 8, "idle_ok": 2 * HOUR},
    ],
    ids=[
        "few",
        "brief",
        "far apart",
        "used",
        "unknown",
        "mostly unknown",
        "names",
        "owners",
        "unwatched",
        "declared",
    ],
)
def test_what_is_not_a_family_of_unused_runs(launch):
    assert Launcher().launch(**launch).told == []


def test_a_run_that_was_seen_to_boot_slowly_was_watched_from_its_start():
    assert Launcher().launch(idle(11), times=5, boot=15).told == [(5 * 26, UNUSED)]


def test_a_run_that_had_its_own_advisory_is_not_counted_again():
    assert UNUSED not in {kind for _, kind in Launcher().launch(idle(35), times=6).told}


@pytest.mark.parametrize("off", [{"unused_runs": 0}, {"advisory_after": 0}, {"ignore": True}])
def test_it_can_be_turned_off_and_then_ends(off):
    assert Launcher(**off).launch(idle(11), times=8).told == []
    life = Launcher().launch(idle(11), times=5).configure(**off)
    assert life.told == [(55, UNUSED), (55, "resolved")]


def test_it_turns_loud_by_what_it_has_wasted():
    life = Launcher(escalate_at_usd=12).launch(idle(11), times=9)
    assert [(minute, alert.loud) for minute, alert in life.alerts] == [(55, False), (88, True)]
