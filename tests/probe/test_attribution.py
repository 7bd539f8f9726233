import pytest

from tests.support.timeline import card
from watchdog.model import Endpoint, Share
from watchdog.policy.verdict import read
from watchdog.probe import reading as readings
from watchdog.probe.attribution import sample_of
from watchdog.probe.nvidia_smi import FIELDS, Table
from watchdog.probe.reading import Reading

NODE = Endpoint("node01", "node01")
SWAPPED = {"bus0": 2, "bus1": 3, "bus2": 0, "bus3": 1}


def node(*utilisation, problem=None, mig=False, **more):
    cards = tuple(card(index, util, bus=f"bus{index}", mig=mig) for index, util in enumerate(utilisation))
    return Reading(Table(cards, problem), **more)


def judged(reading, *indexes, order="auto"):
    return read(sample_of([(Share(NODE, indexes, "7", order), reading)], None, 60), len(indexes), 5)


def test_jobs_on_one_node_are_judged_on_their_own_cards():
    shared = node(0, 0, 95, 0)
    assert [judged(shared, *own).activity for own in ((0, 1), (2,), (3,), (3, 4))] == [
        "idle",
        "busy",
        "idle",
        "unknown",
    ]


def test_a_job_with_one_unreachable_node_is_unknown_unless_another_is_busy():
    share, lost = Share(NODE, (0,), "7"), readings.failed("SSH failed")
    verdicts = [read(sample_of([(share, node(util)), (share, lost)], None, 60), 2, 5) for util in (0, 90)]
    assert [verdict.activity for verdict in verdicts] == ["unknown", "busy"]
    assert verdicts[0].reason.text == "node01: SSH failed"


def test_a_lost_card_of_another_job_is_not_this_ones_problem():
    assert judged(node(0, 0, problem="a card is lost"), 0, 1).activity == "idle"


def test_inside_its_own_cgroup_a_job_sees_its_cards_renumbered():
    assert judged(node(0, 0, job="7"), 2, 3).activity == "idle"
    assert judged(node(90, 90, 0, 0, job="7"), 2, 3).activity == "idle"


def test_a_login_that_lands_in_another_job_proves_nothing():
    assert judged(node(0, job="8"), 0).activity == "unknown"


@pytest.mark.parametrize(
    ("utilisation", "order", "expected"),
    [
        ((0, 90, 90, 90), "auto", "unknown"),
        ((0, 90, 0, 90), "auto", "idle"),
        ((90, 0, 90, 0), "auto", "busy"),
        ((0, 90, 90, 90), "pci", "idle"),
        ((0, 90, 90, 90), "minor", "busy"),
    ],
)
def test_a_number_that_can_mean_two_cards_needs_both_to_agree(utilisation, order, expected):
    assert judged(node(*utilisation, minors=SWAPPED), 0, order=order).activity == expected


def test_mig_slices_are_never_blamed_on_one_job():
    assert "MIG" in judged(node(0, 0, mig=True), 0).reason.text


def test_the_job_and_the_minors_are_read_from_a_reply():
    reply = {
        "cgroup": "0::/system.slice/slurmstepd.scope/job_42/step_extern/user/task_0\n",
        "minors": "/proc/driver/nvidia/gpus/0000:0b:00.0/information:Device Minor: \t 3\n",
    }
    reading = readings.parse(reply, FIELDS)
    assert (reading.job, reading.minors) == ("42", {"0000:0b:00.0": 3})


def test_landing_in_a_job_with_no_gpus_is_no_fault():
    reading = readings.parse({"gpus": "No devices were found", "gpus.exit": "6", "job": "8"}, FIELDS)
    sample = sample_of([(Share(NODE, (0,), "7"), reading)], None, 60)
    assert (sample.barrier.cause, sample.no_devices) == ("adopted", False)
