"""What became of a workload that has ended: its totals and alerts as recorded, and its last day judged again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from watchdog.frozen import replace
from watchdog.model import Condition, Moment, Sample, Workload
from watchdog.policy.checks import low_use
from watchdog.policy.gaps import gap
from watchdog.policy.judge import judge
from watchdog.policy.state import WorkloadState
from watchdog.policy.thresholds import Rulebook, Thresholds
from watchdog.reports import explanation
from watchdog.reports.explanation import Explanation, View
from watchdog.store import past
from watchdog.store.past import EndedRun, Totals
from watchdog.store.reader import StateReader
from watchdog.text import count, dollars, span, when
from watchdog.wording import phrases

# Reading a run's samples passes over those of the whole fleet in that time.
_SECONDS = 24 * 3600


class Stretch(NamedTuple):
    """A time in which a workload kept one state."""

    state: str
    start: float
    end: float


@dataclass
class Story:
    """What the policy makes of a run's samples."""

    stretches: list[Stretch] = field(default_factory=list)
    longest_idle: float = 0.0
    was_read: bool = False
    first_alert: float | None = None

    def extend(self, state: str, start: float, end: float) -> None:
        if self.stretches and self.stretches[-1].state == state:
            start = self.stretches.pop().start
        self.stretches.append(Stretch(state, start, end))


def explain_ended(reader: StateReader, run: EndedRun, rules: Rulebook, view: View) -> Explanation:
    """Thresholds are stored only while a workload runs, so `rules` are the present ones."""
    workload, thresholds = run.workload, rules.thresholds_for(run.workload)
    samples, totals = past.last_samples(reader, run, _SECONDS), past.totals(reader, run)
    sent = past.alerts_of(reader, workload, run.ended, view.most_alerts, running=False)
    story, why = _judged(workload, samples, thresholds), None
    if not sent:
        why = _why_no_alert(story, thresholds, run, view)
    first, *rules_lines = explanation.rule_lines(thresholds, workload.idle_ok, view)
    sections = {
        "Now": list(_now(run, totals, view)),
        "History": list(_history(story.stretches, view)) or ["no sample of it is kept (see keep_samples)"],
        "Samples": [] if view.brief else explanation.sparklines(samples, thresholds.idle_percent, "its"),
        "Rules": [f"in the present config, {first}", *rules_lines],
        "Sent": list(explanation.sent_lines(sent, view)) or ["nothing" + when(why, f": {why}")],
    }
    fields = explanation.common_fields(workload, sent) | {
        "state": "ended",
        "started": workload.started,
        "ended": int(run.ended),
        "no_alert_because": why,
        "thresholds": explanation.threshold_fields(thresholds),
        "totals": {key: round(value, 4) for key, value in totals._asdict().items()}
        | ({} if workload.usd_per_hour is not None or totals.wasted_usd else {"wasted_usd": None}),
        "timeline": [
            {"state": state, "start": int(start), "end": int(end)} for state, start, end in story.stretches
        ],
    }
    return Explanation(sections, fields)


def _judged(workload: Workload, samples: Sequence[tuple[Sample, Moment]], thresholds: Thresholds) -> Story:
    # The recorded phase is the one that was in force, so nothing else may override it.
    workload, state, story = replace(workload, stated_phase=None), WorkloadState(), Story()
    for sample, now in samples:
        before = state.last_seen
        state, due = judge(state, workload, sample, thresholds, now)
        if before:
            seen = gap(before, now, sample.interval).observed
            story.extend(story.stretches[-1].state if seen else "not sampled", before.epoch, now.epoch)
        story.extend("barely used" if low_use.is_open(state) else state.steady_status, now.epoch, now.epoch)
        if idle := state.timers.get(Condition.IDLE):
            story.longest_idle = max(story.longest_idle, idle.seconds)
        story.was_read |= state.idle_gpus is not None
        story.first_alert = story.first_alert or (now.epoch if due else None)
    return story


def _now(run: EndedRun, totals: Totals, view: View) -> Iterator[str]:
    workload = run.workload
    started = f"; it started at {view.at(workload.started)}" if workload.started else ""
    yield f"ended: not listed since {view.at(run.ended)}, {span(max(0, view.now - run.ended))} ago{started}"
    price = when(workload.usd_per_hour, f"${workload.usd_per_hour or 0:,.2f}/h")
    yield " · ".join(filter(None, (phrases.held(workload), workload.place, workload.owner, price)))
    if held := totals.gpu_hours:
        hours = f"{held:,.1f}" if held >= 0.1 else "under 0.1"
        yield (
            f"of the {hours} GPU-hours that were watched, {totals.idle_gpu_hours / held:.0%} were idle"
            + when(totals.wasted_usd, f", about {dollars(totals.wasted_usd)}")
            + when(
                totals.low_use_gpu_hours, f"; {totals.low_use_gpu_hours / held:.0%} went unused in low use"
            )
            + when(
                totals.unobserved_gpu_hours, f"; {totals.unobserved_gpu_hours / held:.0%} could not be read"
            )
        )


def _history(stretches: Sequence[Stretch], view: View) -> Iterator[str]:
    most = 4 if view.brief else 12
    if len(stretches) > most:
        yield f"{view.at(stretches[0].start)} {count(len(stretches) - most, 'earlier change')} of state"
    for state, start, end in stretches[-most:]:
        yield f"{view.at(start)} {state} " + (f"for {span(end - start)}" if end > start else "in one sample")


def _why_no_alert(story: Story, thresholds: Thresholds, run: EndedRun, view: View) -> str | None:
    if thresholds.ignore:
        return f"{thresholds.origins['ignore']} has ignore = true."
    if not story.stretches:
        return None
    if story.first_alert:
        return (
            f"the present config would have alerted at {view.at(story.first_alert)}. "
            "It may have been snoozed, hidden by a blind spot, or under other rules."
        )
    first = story.stretches[0].start
    is_whole = run.workload.started is not None and first - run.workload.started < 3600
    part = when(not is_whole, f"from {view.at(first)} on, ")
    if not story.was_read:
        return f"{part}its GPUs could not be read, for too short a time or behind a blind spot."
    if not story.longest_idle:
        return f"{part}it was never idle for two samples in a row."
    advisory = span(thresholds.advisory_after) if thresholds.advisory_after else "off"
    return f"{part}it was idle for {span(story.longest_idle)} at most, and advisory_after is {advisory}."
