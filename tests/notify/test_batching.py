import re
from dataclasses import replace

import pytest

from tests.notify.rig import alert
from tests.support.timeline import gpus
from watchdog.config.schema import AudienceTable
from watchdog.model import Alert, Condition, Kind, Outcome, Tier
from watchdog.model.delivery import Delivery, Progress
from watchdog.model.facts import Idle, Resolved, Unobservable
from watchdog.model.reasons import Problem
from watchdog.notify import batching
from watchdog.wording.batches import word_batch
from watchdog.wording.message import length, plain_text


def backlog(number, facts, tier=Tier.QUIET, **progress):
    def delivery(n):
        subject = replace(gpus(8).as_subject(), id=str(n), lineage=str(n), name=f"job-{n:03}", owner="ada")
        return Delivery(n, "chat", Alert(0, subject, facts(n), tier), Progress(**progress))

    return [delivery(n) for n in range(number)]


def texts(waiting):
    while waiting:
        batch = batching.next_batch(waiting)
        waiting = [each for each in waiting if each not in batch]
        yield plain_text(batching.message_for(batch, 86400))


def odd_cause(n):
    """The commonest causes are short, and those of the first few jobs long."""
    return Unobservable(Problem("abcdefgh"[n % 8] * 390 if n < 60 else "xyz"[n % 3]))


@pytest.mark.parametrize(
    "waiting",
    [
        backlog(184, lambda n: Idle(), Tier.LOUD),
        backlog(184, lambda n: Idle(), Tier.REMINDER),
        backlog(184, lambda n: Resolved(Condition.IDLE, Outcome.ENDED)),
        backlog(184, lambda n: Idle(), replaces_loud=True),
        backlog(184, odd_cause, Tier.LOUD),
    ],
)
def test_every_workload_of_a_loud_or_final_alert_is_named_once(waiting):
    messages = list(texts(waiting))
    named = re.findall(r"^\S+ job-(\d+)", "\n".join(messages), re.MULTILINE)
    assert sorted(map(int, named)) == list(range(184))
    assert (len(messages) < 10, max(map(length, messages)) < 4000) == (True, True)


def test_a_storm_of_advisories_stays_one_message():
    [text] = texts(backlog(184, lambda n: Idle()))
    assert re.search(r"… and \d+ more", text)


@pytest.mark.parametrize(
    ("about", "rings"),
    [
        ({}, True),
        ({"gpu_count": 3}, False),
        ({"usd_per_hour": 0}, False),
        ({"usd_per_hour": 49}, False),
        ({"own_hardware": True}, False),
        ({"labels": {"cluster": "hpc"}}, False),
        ({"labels": {"cluster": "ray"}, "link": "https://example.org/console"}, True),
    ],
)
def test_in_quiet_hours_a_large_cloud_machine_without_a_price_is_costly(about, rings):
    night = {"quiet_hours": "22:00-07:00", "time_zone": "UTC"}
    loud = [alert("vm", Kind.ESCALATION, about={"gpu_count": 4, "usd_per_hour": None} | about)]
    assert batching.rings(loud, AudienceTable(**night, ring_above_usd_per_hour=50), 0) == rings
    assert not batching.rings(loud, AudienceTable(**night), 0)


def test_a_resolution_keeps_the_owner_and_the_job_id_alone_and_in_a_list():
    ends = [
        alert(
            f"job-{n}", Kind.RESOLVED, "ada", {"provider_id": f"7{n}", "place": f"Slurm hpc, job 7{n} on n1"}
        )
        for n in range(6)
    ]
    assert "Slurm hpc, job 70 on n1 · ada" in plain_text(word_batch(ends[:1], 3000, 0))
    assert "• job-0 (70) is working again · ada" in plain_text(word_batch(ends, 3000, 0))
