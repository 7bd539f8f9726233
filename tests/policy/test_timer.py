from watchdog.model import Condition, Outcome
from watchdog.model.facts import Idle
from watchdog.policy.timer import Cost, DoesNotHold, Holds, Schedule, advance

USUAL = Schedule(quiet_after=2, loud_after=4, reminders_after=4, first_reminder_wait=3)
OVER = DoesNotHold(Outcome.CLEARED)


def holds(times, schedule=USUAL, **more):
    return [Holds(Cost(1), Idle(), schedule, **more)] * times


def sent(answers, silenced=()):
    """One answer a second. Returns each alert's second and tier."""
    timer, alerts = None, []
    for second, answer in enumerate(answers):
        timer, due = advance(Condition.IDLE, timer, answer, second, silenced=second in silenced)
        if due:
            alerts.append((second, getattr(due.facts, "outcome", due.tier).value))
    return alerts


def test_quiet_then_loud_then_reminders_at_doubling_waits_then_the_end():
    assert sent([*holds(15), OVER, OVER]) == [
        (2, "quiet"),
        (4, "loud"),
        (7, "reminder"),
        (13, "reminder"),
        (15, "cleared"),
    ]


def test_what_was_never_announced_ends_without_a_word():
    assert sent([*holds(2), OVER, *holds(2)]) == []


def test_it_stands_still_while_the_check_cannot_tell():
    assert sent([*holds(2), *[None] * 9, *holds(1)]) == [(11, "quiet")]


def test_a_silence_spends_no_tier_and_its_end_repeats_the_latest():
    assert sent(holds(7), silenced=range(6)) == [(6, "loud")]
    assert sent(holds(9, Schedule(2)), silenced=(4, 5)) == [(2, "quiet"), (6, "quiet")]


def test_it_is_said_again_when_it_gets_worse_and_not_when_it_gets_better():
    once = Schedule(0, 0)
    assert sent(
        holds(2, once) + holds(2, once, severity=1) + holds(2, once) + holds(2, once, severity=1)
    ) == [
        (0, "loud"),
        (2, "loud"),
    ]
