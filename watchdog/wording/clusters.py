"""Words the alerts that come from a cluster's listing: leaks, contention, and nodes that are unwell."""

from watchdog.model import Alert, Condition
from watchdog.model.facts import Blocker, Contention, DoubleBound, Leak, NodeRestarting, NodeVanished
from watchdog.text import count, span
from watchdog.wording.message import Message
from watchdog.wording.phrases import NOTHING_STOPPED, bullets, listed_finding


def leak(alert: Alert, facts: Leak) -> Message:
    pods = [f"{each.name}: {count(each.gpus, 'GPU')}, {each.status}" for each in facts.named]
    return listed_finding(
        alert,
        f"this namespace still holds {count(facts.gpus, 'GPU')} after {span(alert.seconds)}",
        bullets(pods, facts.count),
        f"Its clean-up may have been skipped or timed out. {NOTHING_STOPPED}",
    )


def contention(alert: Alert, facts: Contention) -> Message:
    waits = [f"{job.name} ({job.owner}) needs {job.gpus}, for {span(job.seconds)}" for job in facts.blocked]
    holds = [f"{each.name} ({each.owner}) holds {each.gpus}, {_waste(each)}" for each in facts.blockers]
    return listed_finding(
        alert,
        f"{count(facts.blocked_count, 'job')} waiting for GPUs that others hold and do not use",
        [
            "Waiting:",
            *bullets(waits, facts.blocked_count),
            "In the way:",
            *bullets(holds, facts.blocker_count),
        ],
    )


def _waste(blocker: Blocker) -> str:
    if blocker.waste is Condition.LEAK:
        return "leaked"
    states = {
        Condition.CRASH_LOOP: "in a crash loop",
        Condition.HANG: "apparently hung",
        Condition.PARTIAL_IDLE: f"{blocker.idle_gpus} of them idle",
    }
    return f"{states.get(blocker.waste, 'idle')} for {span(blocker.seconds)}"


def node_defect(alert: Alert, facts: NodeRestarting | NodeVanished | DoubleBound) -> Message:
    match facts:
        case NodeRestarting():
            what = "its startd keeps restarting"
            advice = 'Preemption can do this. Look for "Failed to bind local resource" in its StartLog.'
        case NodeVanished(slots):
            what = "its startd disappeared with jobs on it"
            advice = f"It had {count(slots, 'claimed GPU slot')}. Its StartLog or MasterLog should say why."
        case DoubleBound(device, claims, names):
            what, advice = f"{device} is assigned to {claims} claimed slots", f"They are {', '.join(names)}."
    return listed_finding(alert, what, [], advice)
