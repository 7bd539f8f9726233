import re
from dataclasses import replace

import pytest

from tests.support.timeline import gpus
from watchdog.model import Alert, Condition, Outcome, Tier
from watchdog.model.delivery import Delivery, Progress
from watchdog.model.facts import Idle, Resolved, Unobservable
from watchdog.model.reasons import Problem
from watchdog.notify import batching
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
