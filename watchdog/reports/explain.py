"""Why one workload did or did not alert, and what happens next. The reasons are the policy's own."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from functools import partial

from watchdog.engine.forecast import Case, NoAlert, forecast
from watchdog.model import Alert, Condition, Moment, Sample
from watchdog.model.delivery import Progress
from watchdog.model.facts import Lingering
from watchdog.policy.phase import is_cpu_only
from watchdog.policy.thresholds import DERIVED_BACKSTOP, Thresholds
from watchdog.store import queries
from watchdog.store.reader import StateReader
from watchdog.text import dollars, span, when
from watchdog.wording import evidence, phrases, reasons
from watchdog.wording.alerts import word
from watchdog.wording.machines import lingering_for
from watchdog.wording.policy import why_no_alert

Section = tuple[str, list[str]]
At = Callable[[float], str]

_COLUMNS = 60
_MOST_CARDS = 64
_MOST_MESSAGES = 10
_BARS = "▂▃▄▅▆▇█"
_SHOWN = (
    "idle_percent",
    "advisory_after",
    "escalation_after",
    "backstop_after",
    "remind_after",
    "once_per_phase",
    "partial_after",
    "hang_after",
    "loud_gpu_hours",
    "unobservable_after",
)


def explain(
    reader: StateReader, workload_id: str, now: float, *, brief: bool = False, zone: tzinfo | None = None
) -> list[Section]:
    """`brief` is for a phone: no sparklines, and only the thresholds that someone set."""
    case = queries.case(reader, workload_id, now)
    every = (reader.metadata("swept") or {}).get("every", 60)
    last = case.state.last_seen.epoch if case.state.last_seen else now
    window = _COLUMNS * 3 * max(every, case.workload.access.sample_every or 0)
    samples = [] if brief else queries.recent_samples(reader, workload_id, last - window)
    sent = queries.alerts(reader, case.workload.lineage, 3 if brief else _MOST_MESSAGES)
    at = partial(clock_time, now=now, zone=zone)
    held = [
        f"{who} is on it: no reminders until {at(silence.until)}"
        if silence.condition
        else f"snoozed by {who} until {at(silence.until)}"
        for silence, who in queries.silences(reader, case.workload.lineage, now)
    ]
    sections = [
        ("Now", list(_now(case, now, at))),
        ("Next", [*held, ("after that: " if held else "") + _next(case, last, now, at)]),
        ("Phase", [_phase(case)]),
        ("Samples", _sparklines(samples, case.thresholds.idle_percent)),
        ("Rules", list(_rules(case, brief))),
        ("Sent", [_sent(*each, at) for each in sent] or ["nothing"]),
    ]
    return [(title, lines) for title, lines in sections if lines]


def clock_time(epoch: float, now: float, zone: tzinfo | None = None) -> str:
    local = datetime.fromtimestamp(epoch, UTC).astimezone(zone)
    return local.strftime("%H:%M %Z" if abs(epoch - now) < 12 * 3600 else "%Y-%m-%d %H:%M %Z")


def _now(case: Case, now: float, at: At) -> Iterator[str]:
    workload, state = case.workload, case.state
    age = f" (sampled {span(max(0, now - state.last_seen.epoch))} ago)" if state.last_seen else ""
    yield f"{state.status}: {reasons.say(state.reason)}{age}"
    yield " · ".join(
        filter(
            None,
            (phrases.held(workload), workload.place, workload.owner, phrases.running_cost(workload, now)),
        )
    )
    if idle := state.timers.get(Condition.IDLE):
        cost = f", about {dollars(idle.usd)}" if workload.usd_per_hour else ""
        yield f"idle for {span(idle.seconds)} of observed time since {at(idle.since)}{cost}"
    if state.crash_loop and state.in_crash_loop:
        seconds = state.timers[Condition.CRASH_LOOP].seconds
        yield f"crash loop: {state.crash_loop.runs} runs in {span(seconds)} without work"
    if case.lingering and isinstance(case.lingering.facts, Lingering):
        yield lingering_for(case.lingering.facts, case.lingering.timer.seconds)
    if seen := evidence.observations(state.evidence, workload.gpu_count):
        yield " · ".join(seen)


def _next(case: Case, last: float, now: float, at: At) -> str:
    coming = forecast(case)
    if isinstance(coming, NoAlert):
        return f"no alert, because {why_no_alert(coming, case.thresholds)}"
    due = f"in {span(coming.seconds)}, at {at(max(now, last + coming.seconds))}"
    what = f"{coming.alert.kind} ({'loud' if coming.alert.loud else 'silent'})"
    return f"{what} {'at the next sample' if coming.at_next_sample else due}, if nothing changes"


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


def _sparklines(samples: Sequence[tuple[Sample, Moment]], idle_percent: float) -> list[str]:
    """Each column is the highest reading in its stretch of time."""
    if not samples:
        return []
    first, length = samples[0][1].epoch, samples[-1][1].epoch - samples[0][1].epoch
    columns = min(_COLUMNS, round(length / max(samples[-1][0].interval, 0.001)) + 1)
    cards = max(len(sample.gpus) for sample, _ in samples)
    peaks: list[list[float | None]] = [[None] * columns for _ in range(min(max(cards, 1), _MOST_CARDS))]
    for sample, moment in samples:
        column = round((moment.epoch - first) / length * (columns - 1)) if length else 0
        for row, gpu in zip(peaks, sample.gpus, strict=False):
            if gpu.util is not None:
                row[column] = max(row[column] or 0, gpu.util)

    def bar(util: float | None) -> str:
        return "·" if util is None else "▁" if util <= idle_percent else _BARS[min(int(util * 7 / 100), 6)]

    lines = [
        f"GPU {number:<{len(str(len(peaks)))}} {''.join(map(bar, row))}" for number, row in enumerate(peaks)
    ]
    more = when(cards > len(peaks), f"; {cards - len(peaks)} more GPUs not shown")
    return [*lines, f"the last {span(length)}: ▁ idle, █ 100%, · no reading{more}"]


def _rules(case: Case, brief: bool) -> Iterator[str]:
    thresholds, declared = case.thresholds, case.workload.idle_ok
    yield f"{thresholds.rule} matches" if thresholds.rule else "no [[rule]] matches"
    set_here = [
        key for key in ("ignore", "owner", "usd_per_hour", *thresholds.routing) if key in thresholds.origins
    ]
    for key in (*_SHOWN, *(["linger_after"] if case.lingering else []), *set_here):
        origin = thresholds.origins.get(key, "default")
        if not brief or origin not in ("default", DERIVED_BACKSTOP):
            yield f"{key} = {_value(thresholds, key)} ({origin})"
    if declared:
        capped = when(declared > thresholds.idle_ok_cap, f", capped from {span(declared)} by idle_ok_cap")
        yield f"its idle tiers wait {span(min(declared, thresholds.idle_ok_cap))} longer (watchdog-idle-ok{capped})"


def _value(thresholds: Thresholds, key: str) -> str:
    if key in thresholds.routing:
        return str(thresholds.routing[key])
    value = getattr(thresholds, key)
    if isinstance(value, str):
        return value
    if key.endswith("_after"):
        return span(value) if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _sent(alert: Alert, deliveries: dict[str, Progress], at: At) -> str:
    outcomes = [when(len(deliveries) > 1, f"{name}: ") + _outcome(each) for name, each in deliveries.items()]
    outcome = "; ".join(outcomes) or "logged only, as the config had no destination"
    return f"{at(alert.time)} [{alert.kind}] {word(alert).headline} – {outcome}"


def _outcome(progress: Progress) -> str:
    return {
        "sent": "delivered",
        "pending": f"not delivered yet: {progress.error or 'it is next in line.'}",
        "superseded": "not sent, as a later message said more",
        "dropped": f"dropped: {progress.error}",
    }[progress.status]
