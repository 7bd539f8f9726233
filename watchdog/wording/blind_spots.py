"""Words the alerts about what hides several workloads at once."""

from watchdog.model import Alert, Subject
from watchdog.model.facts import BlindSpot, UnreadableJobs
from watchdog.text import count, span, when
from watchdog.wording import reasons
from watchdog.wording.message import Line, Message, Strong
from watchdog.wording.phrases import icon

_WHAT = {
    "listing": "cannot be listed",
    "partial": "can be listed only in part",
    "gateway": "cannot be reached",
    "expired": "needs a new login",
}


def name(subject: Subject) -> Line:
    """Returns the name of a source after that of its lane, unless they are the same, or the name of a gateway."""
    return [when(subject.place and subject.name != subject.lane, f"{subject.place} "), Strong(subject.name)]


def blind_spot(alert: Alert, facts: BlindSpot) -> Message:
    hidden, price, cause = facts.hidden, alert.subject.usd_per_hour, reasons.say(facts.reason)
    which = count(hidden, "workload") + (f" at ${price:,.2f}/h" if price else "")
    if facts.cause == "partial":
        effect = "The rest is watched as usual." + when(hidden, f" The last known there ({which}) are kept.")
    elif facts.cause == "listing":
        effect = "New workloads go unnoticed." + when(hidden, f" The last known ({which}) are kept.")
    else:
        effect = f"Out of sight behind it: {which}." if hidden else "Nothing behind it can be seen."
    title = [*name(alert.subject), f" {_WHAT[facts.cause]}; blind for {span(alert.seconds)}"]
    return Message(icon(alert, "🙈"), title, [[cause], [effect]], cause=cause)


def unreadable_jobs(alert: Alert, facts: UnreadableJobs) -> Message:
    jobs, cause = count(facts.jobs, "job"), reasons.say(facts.reason)
    if facts.cause == "adopted":
        what, advice = (
            f"SSH cannot reach {jobs}",
            'Set sample_via to "srun" or "prometheus" for this cluster.',
        )
    elif facts.cause == "managed":
        what = f"{count(facts.jobs, 'Kubernetes node')} cannot be sampled"
        advice = "Such nodes are listed as unknown, and get no idle alerts. A Kubernetes lane can watch their pods."
    else:
        what = f"{jobs} on shared cards cannot be judged"
        advice = "Such jobs are listed as unknown, and get no idle alerts."
    return Message(
        "🙈", [*name(alert.subject), f": {what}"], [[cause]], f"{advice} This is said once.", cause=cause
    )
