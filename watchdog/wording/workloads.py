"""Words the alerts that come from a workload's samples."""

from watchdog.model import Alert, Subject
from watchdog.model.facts import CrashLoop, Fault, Hang, Idle, LowUse, PartialIdle, Unobservable
from watchdog.model.reasons import SomeIdle
from watchdog.text import count, dollars, span, when
from watchdog.wording import evidence, reasons
from watchdog.wording.message import Line, Message, dotted
from watchdog.wording.phrases import NOTHING_STOPPED, billing, held, icon, running_cost, title, whereabouts


def idle(alert: Alert, facts: Idle) -> Message:
    subject = alert.subject
    seen = evidence.observations(alert.circumstances.evidence, subject.gpu_count)
    return Message(
        icon(alert, "💤"),
        title(alert, f"{part_held(subject, facts.cards)} {_still(alert)}idle for {span(alert.seconds)}"),
        [
            [f"Idle: {reasons.name_idle(facts.cards)}" if facts.cards else ""],
            [running_cost(subject, alert.time, idle_share(alert))],
            [_earlier_runs(alert)],
            *circumstances(alert, *seen),
        ],
        f"{evidence.advice(alert, facts)} {NOTHING_STOPPED}",
    )


def crash_loop(alert: Alert, facts: CrashLoop) -> Message:
    what = "has not been seen to work" if facts.unobservable else "has not worked"
    return Message(
        icon(alert, "🔁"),
        title(alert, f"crash loop on {held(alert.subject)}"),
        [
            [f"It {what} in {span(alert.seconds)} and {facts.restarts} restarts"],
            [running_cost(alert.subject, alert.time)],
            [f"Cause: {reasons.say(facts.unobservable)}" if facts.unobservable else ""],
            *circumstances(alert),
        ],
        f"Its start-up log should say why it ends. {NOTHING_STOPPED}",
    )


def partial_idle(alert: Alert, facts: PartialIdle) -> Message:
    subject, cards = alert.subject, len(facts.idle.cards)
    price = when(subject.usd_per_hour, f", at {running_cost(subject, alert.time, idle_share(alert))}")
    advice = (
        evidence.GIVE_BACK
        if facts.idle.users
        else "The others are working. Use all of them, or run this on fewer."
    )
    return Message(
        icon(alert, "🪫"),
        title(alert, f"{cards} of {held(subject)} {_still(alert)}idle for {span(alert.seconds)}"),
        [
            [f"Idle: {reasons.name_idle(facts.idle)}", price],
            *circumstances(alert),
        ],
        f"{advice} {NOTHING_STOPPED}",
    )


def part_held(subject: Subject, cards: SomeIdle | None) -> str:
    """Returns `8×H100` or, for some cards of a shared host, `2 of 8×H100`."""
    is_part = cards and len(cards.cards) < (subject.gpu_count or 0)
    return when(is_part, f"{cards and len(cards.cards)} of ") + held(subject)


def idle_share(alert: Alert) -> float:
    """Returns the part of its subject that an alert is about."""
    match alert.facts:
        case PartialIdle(idle=idle) | Idle(cards=idle) | Hang(held=idle) if idle and alert.subject.gpu_count:
            return len(idle.cards) / alert.subject.gpu_count
        case LowUse(unused_share=share):
            return share
    return 1


def hang(alert: Alert, facts: Hang) -> Message:
    stuck = (
        "kernel" if (len(facts.held.cards) if facts.held else alert.subject.gpu_count) == 1 else "collective"
    )
    doubt = "a tiny model in a CUDA graph can read so too"
    contrast = f"it drew {facts.earlier_watts:.0f} W before" if facts.earlier_watts else doubt
    return Message(
        icon(alert, "🌀"),
        title(
            alert,
            f"{part_held(alert.subject, facts.held)} may {_still(alert)}be hung, for {span(alert.seconds)}",
        ),
        [
            [reasons.name_idle(facts.held) if facts.held else ""],
            [running_cost(alert.subject, alert.time, idle_share(alert))],
            [f"{reasons.spinning(facts.cards)}; {contrast}"],
            *circumstances(alert),
        ],
        f"A stuck {stuck} looks like this. Check whether its log still moves. {NOTHING_STOPPED}",
    )


def fault(alert: Alert, facts: Fault) -> Message:
    lasting, cause = (
        when(alert.loud, f", {_still(alert)}there after {span(alert.seconds)}"),
        reasons.say(facts.reason),
    )
    return Message(
        icon(alert, "⚠️"),
        title(alert, f"GPU fault on {held(alert.subject)}{lasting}", with_total=False),
        [[cause], [running_cost(alert.subject, alert.time)], *circumstances(alert, wasteful=False)],
        f"Look for Xid errors in its kernel log, and tell whoever runs the machine. {NOTHING_STOPPED}",
        cause=cause,
    )


def unobservable(alert: Alert, facts: Unobservable) -> Message:
    what, cause = "booting" if facts.booting else "out of sight", reasons.say(facts.reason)
    return Message(
        icon(alert, "🙈"),
        title(
            alert, f"{held(alert.subject)} {_still(alert)}{what} for {span(alert.seconds)}", with_total=False
        ),
        [
            [running_cost(alert.subject, alert.time)],
            [f"Cause: {cause}"],
            *circumstances(alert, wasteful=False),
        ],
        f"It may be working or idle; the watchdog cannot tell. {NOTHING_STOPPED}",
        cause=cause,
    )


def _earlier_runs(alert: Alert) -> str:
    """A restart starts the clock afresh, but must not make the waste look smaller."""
    seconds, usd = alert.circumstances.earlier_seconds, alert.circumstances.earlier_usd
    in_all = when(usd >= 0.01, f": about {dollars(usd + (alert.wasted_usd or 0))} in all")
    return when(seconds, f"It was also idle for {span(seconds)} before it restarted{in_all}")


def _still(alert: Alert) -> str:
    return when(alert.repeat, "still ")


def circumstances(alert: Alert, *observations: str, wasteful: bool = True) -> list[Line]:
    """The queue behind a workload is named only where the alert says that it is `wasteful`."""
    known = alert.circumstances
    unlisted = known.unlisted_since and span(max(0, alert.time - known.unlisted_since))
    return [
        dotted(known.phase and f"Phase {known.phase}", *observations),
        whereabouts(alert.subject),
        [billing(alert.subject)],
        [
            when(
                wasteful and known.waiting_jobs,
                f"{count(known.waiting_jobs, 'job')} waiting for GPUs on this cluster.",
            )
        ],
        [when(known.remainder, "Its other GPUs belong to jobs, which may be working.")],
        [when(known.sampled_by, f"Judged from {known.sampled_by}.")],
        [when(unlisted, f"It could not be listed for the last {unlisted}, so it may have ended.")],
    ]
