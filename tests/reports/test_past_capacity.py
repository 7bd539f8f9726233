from dataclasses import replace

import pytest

from tests.support.rig import open_rig, reading, workload
from tests.support.timeline import HOUR, MINUTE, START
from watchdog.model import Cluster, Listing, Placed, Source, WaitingJob
from watchdog.policy.thresholds import Rulebook
from watchdog.reports import past_capacity
from watchdog.store.pruning import prune
from watchdog.store.reader import StateReader

LAB = Source("slurm", "lab")


def job(name, gpus, minute, cluster="lab"):
    more = {"owner": "ada", "labels": {"cluster": cluster}, "placement": (Placed("n1", gpus),)}
    return workload(name, "slurm", gpus, started=START + minute * MINUTE, **more)


LONG, SHORT, LATE = job("long", 4, 0), job("short", 2, 0), job("late", 2, 35)
RESTARTED = replace(LATE, id="late again")


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    """An hour in which `late` waits for `short` and is restarted, and then one with no daemon."""
    async with open_rig(tmp_path, monkeypatch) as rig:
        await rig.start(LAB)
        for minutes, other, utils, waiting in (
            (30, SHORT, (0, 0), (WaitingJob("late", "bob", 2, START),)),
            (5, None, (), ()),
            (15, LATE, (90, 90), ()),
            (10, RESTARTED, (0, 0), ()),
        ):
            samples = [(LONG, reading(90, 0, 0, 0)), (other, reading(*utils, first=4))][: 1 + bool(other)]
            listing = Listing(tuple(each for each, _ in samples), cluster=Cluster(waiting=waiting))
            await rig.play(minutes, {LAB: listing}, [(w, replace(s, interval=MINUTE)) for w, s in samples])
        rig.driver.store.history.flush()
        await rig.driver.store.writes.commit()
        yield rig


def at(folder, minute, cluster="lab"):
    with StateReader(folder) as reader:
        [report] = past_capacity.at(
            reader, [("slurm", cluster)], START + minute * MINUTE, Rulebook(), START + 9 * HOUR
        )
    return report


def held(report):
    return {each["name"]: (each["gpus"], each["idle"], each["state"]) for each in report["holders"]}


@pytest.mark.parametrize(
    ("minute", "other"),
    [
        (10.5, {"short": (2, 2, "idle")}),
        (29.5, {"short": (2, 2, "idle")}),
        (30.5, {}),
        (34.5, {}),
        (45, {"late": (2, 0, "busy")}),
        (55, {"late": (2, 2, "idle")}),
    ],
)
async def test_who_held_the_cards(rig, tmp_path, minute, other):
    report = at(tmp_path, minute)
    assert held(report) == {"long": (4, 3, "partial")} | other
    assert (report["allocated"], report["free"], report["error"]) == (4 + 2 * len(other), None, None)


async def test_who_waited_is_the_average_of_the_hour(rig, tmp_path):
    assert at(tmp_path, 10)["owners"] == [
        {"owner": "ada", "allocated": 6, "idle": 5, "waiting": 0},
        {"owner": "bob", "allocated": 0, "idle": 0, "waiting": round(2 * 29 / 60, 2)},
    ]


async def test_without_samples_the_totals_answer(rig, tmp_path):
    await prune(rig.database, rig.now().epoch, 0, 9 * HOUR)
    report = at(tmp_path, 10)
    assert held(report) == {"long": (4, 3, "unknown"), "short": (2, 2, "unknown")}
    assert "not kept" in report["notes"][0]


@pytest.mark.parametrize("minute", [-120, 120])
async def test_a_time_that_was_not_watched_is_no_empty_cluster(rig, tmp_path, minute):
    report = at(tmp_path, minute)
    assert (report["allocated"], "nothing of that time" in report["error"]) == (None, True)


async def test_another_clusters_jobs_are_left_out(rig, tmp_path):
    report = at(tmp_path, 10, "other")
    assert (report["allocated"], report["waiting"], report["error"]) == (0, 0, None)
