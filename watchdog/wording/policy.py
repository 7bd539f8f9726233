"""Words the policy itself: why no alert will come, and a threshold that had to be raised."""

from watchdog.engine.forecast import HORIZON, NoAlert
from watchdog.model.reasons import NotJudged
from watchdog.policy.thresholds import EarlyEscalation, Thresholds
from watchdog.text import span
from watchdog.wording import reasons


def why_no_alert(why: NoAlert, thresholds: Thresholds) -> str:
    origin = thresholds.origins.get
    return {
        NoAlert.IGNORED: f"{origin('ignore')} has ignore = true.",
        NoAlert.REASSIGNED: f"{reasons.say(NotJudged('reassigned'))}.",
        NoAlert.NOT_SAMPLED: "there is no sample to go by yet.",
        NoAlert.BEHIND_BARRIER: "what hides it is reported once, for all the workloads that it hides.",
        NoAlert.QUEUED: "it is queued.",
        NoAlert.UNOBSERVABLE_OFF: "unobservable_after is 0.",
        NoAlert.REMINDERS_OFF: "it has had its loud alert, and remind_after is 0.",
        NoAlert.ONCE_PER_PHASE: "once_per_phase is on, and this phase has had its alerts.",
        NoAlert.BACKSTOP_OFF: f"no loud tier applies (backstop_after is 0: {origin('backstop_after')}).",
        NoAlert.NO_LOUD_TIER: "it has had its quiet alert, and no loud tier applies.",
        NoAlert.WORKING: "it is working.",
        NoAlert.FREE: "nobody holds its GPUs, and on a shared host that is no waste.",
        NoAlert.BEYOND_HORIZON: f"none falls due within {span(HORIZON)}.",
    }[why]


def early_escalation(early: EarlyEscalation) -> str:
    advisory = span(early.advisory_after)
    return (
        f"escalation_after ({span(early.escalation_after)}, from {early.escalation_origin}) is below "
        f"advisory_after ({advisory}, from {early.advisory_origin or 'the defaults'}), so it is raised to {advisory}."
    )
