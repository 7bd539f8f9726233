"""A machine or job restarts again and again without ever working.

Each restart resets the idle timer, so no single run need ever reach a tier. This condition's timer passes from
run to run instead, and the idle tiers apply to the summed time.
"""

from watchdog.frozen import replace
from watchdog.model import Condition, Outcome
from watchdog.model.facts import CrashLoop
from watchdog.policy.checks import hang, idle
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.gaps import LONGEST_STEP
from watchdog.policy.state import CrashLoopMemory
from watchdog.policy.timer import Answer, Cost, DoesNotHold, Holds

# A run that stays up this long is idle or unobservable in the ordinary way.
LONGEST_RUN = 3600


def check(evaluation: Evaluation, memory: CrashLoopMemory) -> tuple[CrashLoopMemory | None, Answer]:
    """Says whether a crash loop goes on, at any sample of a run that had not worked before it."""
    state, activity, step = evaluation.state, evaluation.verdict.activity, evaluation.since_seen.observed
    if state.busy_samples == 2:
        return None, DoesNotHold(hang.busy_outcome(evaluation))
    if state.in_crash_loop and memory.this_run > LONGEST_RUN:
        return None, DoesNotHold(Outcome.STABLE)
    if evaluation.workload.stage != "running" or evaluation.sample.barrier:
        return memory, None
    seconds, cost = state.timers[Condition.CRASH_LOOP].seconds + step, Cost.of(evaluation.workload, step)
    last_idle = seconds if activity == "idle" else memory.last_idle
    memory = replace(memory, this_run=memory.this_run + step, last_idle=last_idle)
    # Unknown is never idle, even here. An idle sample is waited for, unless none seems to be coming.
    blind = activity == "unknown" and (last_idle is None or seconds - last_idle > LONGEST_STEP)
    if not state.in_crash_loop or not (blind or activity == "idle"):
        return memory, Holds(cost)
    facts = CrashLoop(memory.runs - 1, evaluation.verdict.reason if blind else None)
    schedule = idle.schedule(evaluation)
    return memory, Holds(cost, facts, schedule._replace(loud_usd=0) if blind else schedule)
