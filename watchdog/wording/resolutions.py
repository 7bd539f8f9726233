"""Words the end of an episode: what was seen, and what the episode came to."""

from watchdog.model import Alert, Condition, Outcome
from watchdog.model.facts import QuotaFull, Resolved, UnusedRuns
from watchdog.policy.checks.unused_runs import WINDOW
from watchdog.text import count, span, when
from watchdog.wording import blind_spots, machines, phrases, runs
from watchdog.wording.message import Line, Message, Strong, dotted

_OUTCOMES = {
    Outcome.WORKING: "is working again",
    Outcome.SPINNING: "no longer reads idle, though it draws little power and may be hung",
    Outcome.IDLE: "no longer looks hung; it is idle",
    Outcome.BOOTED: "has booted",
    Outcome.RESTARTED: "has restarted, and has not been seen working yet",
    Outcome.STABLE: "has stopped restarting, but has not been seen working",
    Outcome.CARDS_CHANGED: "has other GPUs now",
    Outcome.REASSIGNED: "has its GPUs counted under another workload now",
    Outcome.RELEASED: "has its idle GPUs free again",
    Outcome.LAPSED: f"has had no further unused run for {span(WINDOW)}",
    Outcome.ENDED: "is no longer running",
    Outcome.OUT_OF_USE: "has been out of use for a day, and is no longer watched",
    Outcome.REMOVED: "is no longer watched",
    Outcome.TURNED_OFF: "is no longer watched for this",
}
# A tick is only for what was seen to be well.
_ICONS = {
    Outcome.WORKING: "✅",
    Outcome.CLEARED: "✅",
    Outcome.BOOTED: "✅",
    Outcome.RELEASED: "✅",
    Outcome.LAPSED: "🏁",
    Outcome.ENDED: "🏁",
    Outcome.OUT_OF_USE: "🔕",
    Outcome.REMOVED: "🔕",
    Outcome.TURNED_OFF: "🔕",
}
_CLEARED = {
    Condition.FAULT: "shows no GPU fault any more",
    Condition.UNOBSERVABLE: "can be seen again",
    Condition.BLIND_SPOT: "is no longer a blind spot",
    Condition.LINGERING: "no longer lingers",
    Condition.STUCK_STOPPING: "is no longer stuck",
    Condition.LEAK: "no longer leaks GPUs",
    Condition.CONTENTION: "has no work waiting on idle GPUs any more",
    Condition.NODE_DEFECT: "no longer shows that fault",
}
_UNWATCHED_SOURCE = {
    Outcome.REMOVED: "has left the config, and is no longer watched",
    Outcome.TURNED_OFF: "is no longer watched",
}
_WHAT_IT_WAS = {
    Condition.IDLE: "{gpus} sat idle for {time}{total}",
    Condition.CRASH_LOOP: "Its crash loop lasted {time}{total}",
    Condition.PARTIAL_IDLE: "Some of its GPUs sat idle for {time}{total}",
    Condition.LOW_USE: "{gpus} had little use for {time}{total}",
    Condition.UNUSED_RUNS: "{runs} sat idle for {time}{total}",
    Condition.HANG: "It looked hung for {time}{total}",
    Condition.FAULT: "The fault lasted {time}",
    Condition.UNOBSERVABLE: "It was out of sight for {time}",
}


def resolved(alert: Alert, facts: Resolved) -> Message:
    subject, time, cleared = alert.subject, span(alert.seconds), facts.outcome is Outcome.CLEARED
    icon = _ICONS.get(facts.outcome, "↪️")
    if facts.condition is Condition.STATE_UNSAVED:
        return Message(icon, [Strong(subject.name), ": its state is being saved again"])
    if facts.condition is Condition.RUN_UNREADABLE and cleared:
        return runs.message(alert, "its run's bucket can be read again", [])
    if facts.condition is Condition.BLIND_SPOT:
        now = _UNWATCHED_SOURCE.get(facts.outcome) or _outcome(facts)
        return Message(
            icon, [*blind_spots.name(subject), f" {now}"], [[f"The watchdog was blind to it for {time}"]]
        )
    title: Line = [Strong(subject.name), f" {_outcome(facts)}"]
    whose = dotted(subject.place, subject.owner)
    if facts.condition not in _WHAT_IT_WAS:
        return Message(icon, title, [[f"It lasted {time}"], whose if subject.owner else []])
    total = phrases.total(alert)
    was = _WHAT_IT_WAS[facts.condition].format(
        gpus="Some of its GPUs" if _was_part(alert, facts) else phrases.held(subject),
        runs=count(facts.last.count, "run") if isinstance(facts.last, UnusedRuns) else "",
        time=time,
        total=when(total, f", {total} in all"),
    )
    unfixed = when(
        facts.condition is Condition.FAULT and not cleared,
        "The card was not seen to recover, so the next job on it may fail too.",
    )
    return Message(icon, title, [[was], [unfixed], whose])


def _was_part(alert: Alert, facts: Resolved) -> bool:
    """Whether an idle episode was about some cards only, as on a shared host."""
    least = ((alert.subject.gpu_count or 0) - 0.5) * alert.seconds / 3600
    return facts.outcome is Outcome.RELEASED or (
        facts.condition is Condition.IDLE and 0 < alert.gpu_hours < least
    )


def _outcome(facts: Resolved) -> str:
    if (facts.condition, facts.outcome) == (Condition.LOW_USE, Outcome.WORKING):
        return "makes more use of its GPUs now"
    if (facts.condition, facts.outcome) == (Condition.LOW_USE, Outcome.SPINNING):
        return "reads 100% now, though it draws little power and may be hung"
    if facts.outcome is not Outcome.CLEARED:
        return _OUTCOMES[facts.outcome]
    if isinstance(facts.last, QuotaFull):
        return f"has no waste in a full {machines.quota_name(facts.last)} any more"
    return _CLEARED.get(facts.condition, "is back to normal")
