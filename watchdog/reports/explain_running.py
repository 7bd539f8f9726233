"""Why a running workload did or did not alert, and what happens next. The reasons are the policy's own."""

from collections.abc import Iterator
from typing import Any

from watchdog.engine.forecast import Case, NoAlert, forecast
from watchdog.frozen import replace
from watchdog.model import Condition
from watchdog.model.facts import Lingering
from watchdog.policy.phase import is_cpu_only
from watchdog.policy.silences import Silence, is_silenced
from watchdog.policy.timer import Timer
from watchdog.reports import explanation
from watchdog.reports.explanation import Explanation, View
from watchdog.store import past, queries
from watchdog.store.reader import StateReader
from watchdog.text import dollars, span, when
from watchdog.wording import conditions, evidence, phrases, reasons
from watchdog.wording.conditions import Row
from watchdog.wording.machines import lingering_for
from watchdog.wording.policy import why_no_alert


def explain_running(reader: StateReader, row: Row, view: View) -> Explanation:
    """`row` is the workload's in `status --json`."""
    case = queries.case(reader, row["id"], view.now)
    workload, thresholds = case.workload, case.thresholds
    row = row | {
        "conditions": conditions.condition_rows(case.state.timers, priced=bool(workload.usd_per_hour))
    }
    every = (reader.metadata("swept") or {}).get("every", 60)
    last = case.state.last_seen.epoch if case.state.last_seen else view.now
    window = explanation.COLUMNS * 3 * max(every, workload.access.sample_every or 0)
    samples = [] if view.brief else queries.recent_samples(reader, workload.id, last - window)
    sent = past.alerts_of(reader, workload, view.now, view.most_alerts, running=True)
    silences = [
        each for each in queries.silences(reader, workload.lineage, view.now) if _holds(each[0], case, view)
    ]
    coming, next_fields = _next(case, last, view)
    more_keys = ["linger_after"] if case.lingering else []
    more_keys += ["low_use_percent", "low_use_after"] if Condition.LOW_USE in case.state.timers else []
    sections = {
        "Now": list(_now(case, row, view)),
        "Next": [
            *(_silence(*each, case, view) for each in silences),
            when(silences, "after that: ") + coming,
        ],
        "Phase": [_phase(case)],
        "Samples": explanation.sparklines(samples, thresholds.idle_percent),
        "Rules": list(explanation.rule_lines(thresholds, workload.idle_ok, view, *more_keys)),
        "Sent": list(explanation.sent_lines(sent, view)) or ["nothing"],
    }
    fields = explanation.common_fields(workload, sent) | row | next_fields
    fields["thresholds"] = explanation.threshold_fields(thresholds, *more_keys)
    fields["silences"] = [
        {"by": who, "until": int(each.until), "condition": each.condition} for each, who in silences
    ]
    return Explanation(sections, fields)


def _now(case: Case, row: Row, view: View) -> Iterator[str]:
    workload, state, held = case.workload, case.state, conditions.holding(row)
    age = f" (sampled {span(max(0, view.now - state.last_seen.epoch))} ago)" if state.last_seen else ""
    sample = f"{state.status}: {reasons.say(state.reason)}{age}"
    told = [conditions.words_of(each).phrase for each in held if each["alert"]]
    if told and (conditions.is_at_odds(row) or state.status == "busy"):
        sample = f"{' and '.join(told)}, as its open alert says. Its latest sample alone reads {sample}"
    yield sample
    about = phrases.held(workload), workload.place, workload.owner, phrases.running_cost(workload, view.now)
    yield " · ".join(filter(None, about))
    for each in row["conditions"]:
        if each["clearing"]:
            yield from [conditions.clearing(each)] if each["alert"] else ()
        elif each["condition"] != Condition.CRASH_LOOP and (
            each in held or each["condition"] == Condition.IDLE
        ):
            cost = "" if each["wasted_usd"] is None else f", about {dollars(each['wasted_usd'])}"
            time = f"{span(each['seconds'])} of observed time since {view.at(each['since'])}"
            yield f"{conditions.words_of(each).phrase} for {time}{cost}"
    if state.crash_loop and state.in_crash_loop:
        seconds = state.timers[Condition.CRASH_LOOP].seconds
        yield f"crash loop: {state.crash_loop.runs} runs in {span(seconds)} without work"
    if case.lingering and isinstance(case.lingering.facts, Lingering):
        yield lingering_for(case.lingering.facts, case.lingering.timer.seconds)
    if seen := evidence.observations(state.evidence, workload.gpu_count):
        yield " · ".join(seen)


def _timer(case: Case, condition: Condition) -> Timer | None:
    lingering = case.lingering.timer if case.lingering else None
    return lingering if condition is Condition.LINGERING else case.state.timers.get(condition)


def _holds(silence: Silence, case: Case, view: View) -> bool:
    """An "On it" stays stored after its episode has ended, or has cost too much for it."""
    if silence.condition is None:
        return True
    timer = _timer(case, silence.condition)
    return is_silenced([silence], silence.condition, timer and replace(timer, loud=True), view.now)


def _silence(silence: Silence, who: str, case: Case, view: View) -> str:
    if silence.condition is None:
        return f"snoozed by {who} until {view.at(silence.until)}"
    timer = _timer(case, silence.condition)
    limit = f", or until it has cost {dollars(timer.on_it[1])}" if timer and timer.on_it else ""
    return f"{who} is on it: no reminders until {view.at(silence.until)}{limit}"


def _next(case: Case, last: float, view: View) -> tuple[str, dict[str, Any]]:
    coming = forecast(case)
    if isinstance(coming, NoAlert):
        why = why_no_alert(coming, case.thresholds)
        return f"no alert, because {why}", {"no_alert_because": why}
    alert, time = coming.alert, max(view.now, last + coming.seconds)
    due = "at the next sample" if coming.at_next_sample else f"in {span(coming.seconds)}, at {view.at(time)}"
    fields = {
        "kind": str(alert.kind),
        "loud": alert.loud,
        "time": int(time),
        "seconds": round(coming.seconds, 1),
    }
    return f"{alert.kind} ({'loud' if alert.loud else 'silent'}) {due}, if nothing changes", {"next": fields}


def _phase(case: Case) -> str:
    phase, words = case.state.phase, case.thresholds.gpu_phases
    if not phase.name:
        stale = (
            f' ("{phase.stated}" is left over from before its restart)'
            if phase.stale and phase.stated
            else ""
        )
        return f"not known{stale}, so not CPU-only"
    source = "its guest attribute" if phase.stated and not phase.stale else "its log"
    if is_cpu_only(phase.name, words):
        return f"{phase.name}, from {source}: CPU-only, as it holds none of gpu_phases"
    part = next((part for part in words if part.lower() in phase.name.lower()), None)
    return f"{phase.name}, from {source}: not CPU-only" + (f', as it holds "{part}"' if part else "")
