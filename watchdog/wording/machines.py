"""Words the alerts about VMs that should have gone, and the quotas that they fill."""

from watchdog.model import Alert, Condition
from watchdog.model.facts import Lingering, QuotaFull, StuckStopping
from watchdog.text import span, when
from watchdog.wording.message import Message
from watchdog.wording.phrases import NOTHING_STOPPED, held, listed_finding

_MOST_HOLDERS = 8
_WASTE = {
    Condition.IDLE: "idle",
    Condition.LINGERING: "lingering",
    Condition.STUCK_STOPPING: "stuck stopping",
}


def lingering_for(facts: Lingering, seconds: float) -> str:
    what = f"its phase became {facts.phase}" if facts.phase else "its run ended"
    return f"still running {span(seconds)} after {what}"


def lingering(alert: Alert, facts: Lingering) -> Message:
    if facts.gpus_working:
        advice = "Its GPUs are working, so someone may be using it."
    else:
        advice = "It should have removed itself: see whether it is being kept on purpose."
    unpriced = when(alert.subject.usd_per_hour is None, "Its price is not known. ")
    return listed_finding(
        alert, lingering_for(facts, alert.seconds), [], f"{unpriced}{advice} {NOTHING_STOPPED}"
    )


def stuck_stopping(alert: Alert, facts: StuckStopping) -> Message:
    size = when(alert.subject.gpu_count, f"{held(alert.subject)} and ") + f"{facts.cpus or 'its'} vCPUs"
    effect = f"It still holds {size} of the project's quota, which can block the next launch."
    return listed_finding(alert, f"stuck in STOPPING for {span(alert.seconds)}", [effect])


def quota_name(facts: QuotaFull) -> str:
    return facts.metric + when(facts.region, f" in {facts.region}")


def quota_full(alert: Alert, facts: QuotaFull) -> Message:
    lines = [f"{sum(each.amount for each in facts.holders):g} of its {facts.limit:g} are going to waste:"]
    lines += (
        f"• {each.name}: {each.amount:g}, {_WASTE[each.waste]}" for each in facts.holders[:_MOST_HOLDERS]
    )
    return listed_finding(alert, f"the quota {quota_name(facts)} is full", lines)
