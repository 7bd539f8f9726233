"""Why one workload did or did not alert, and what happens next. The reasons are the policy's own."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from functools import partial

from watchdog.model import Moment, Sample
from watchdog.notify import evidence, phrases
from watchdog.notify.wording import headline
from watchdog.policy.limits import Limits
from watchdog.policy.outlook import outlook
from watchdog.policy.phase import is_cpu_only
from watchdog.store import recall
from watchdog.store.outbox import Message
from watchdog.store.peek import Peek
from watchdog.store.recall import Dossier
from watchdog.text import dollars, span, when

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
    peek: Peek, workload_id: str, now: float, *, brief: bool = False, zone: tzinfo | None = None
) -> list[Section]:
    """`brief` is for a phone: no sparklines, and only the thresholds that someone set."""
    dossier = recall.dossier(peek, workload_id)
    every = (peek.fact("swept") or {}).get("every", 60)
    last = dossier.state.last_seen.epoch if dossier.state.last_seen else now
    window = _COLUMNS * 3 * max(every, dossier.workload.sample_every or 0)
    samples = [] if brief else recall.recent_samples(peek, workload_id, last - window)
    sent = recall.messages(peek, dossier.workload.lineage, 3 if brief else _MOST_MESSAGES)
    at = partial(clock_time, now=now, zone=zone)
    held = [
        f"{who} is on it: no reminders until {at(hush.until)}"
        if hush.topic
        else f"snoozed by {who} until {at(hush.until)}"
        for hush, who in recall.hushes(peek, dossier.workload.lineage, now)
    ]
    sections = [
        ("Now", list(_now(dossier, now, at))),
        ("Next", [*held, ("after that: " if held else "") + _next(dossier, last, now, at)]),
        ("Phase", [_phase(dossier)]),
        ("Samples", _sparklines(samples, dossier.limits.idle_percent)),
        ("Rules", list(_rules(dossier, brief))),
        ("Sent", [_sent(message, at) for message in sent] or ["nothing"]),
    ]
    return [(title, lines) for title, lines in sections if lines]


def clock_time(epoch: float, now: float, zone: tzinfo | None = None) -> str:
    local = datetime.fromtimestamp(epoch, UTC).astimezone(zone)
    return local.strftime("%H:%M %Z" if abs(epoch - now) < 12 * 3600 else "%Y-%m-%d %H:%M %Z")


def _now(dossier: Dossier, now: float, at: At) -> Iterator[str]:
    workload, state = dossier.workload, dossier.state
    age = f" (sampled {span(max(0, now - state.last_seen.epoch))} ago)" if state.last_seen else ""
    yield f"{state.status}: {state.reason}{age}"
    yield " · ".join(
        filter(None, (phrases.held(workload), workload.place, workload.owner, phrases.outlook(workload, now)))
    )
    if episode := state.episode:
        cost = f", about {dollars(episode.usd)}" if workload.usd_per_hour else ""
        yield f"idle for {span(episode.seconds)} of observed time since {at(episode.since)}{cost}"
    if state.loop and state.loop.active:
        yield f"crash loop: {state.loop.runs} runs in {span(state.loop.total.seconds)} without work"
    if lingering := dossier.lingering:
        yield lingering.condition.headline.replace("{time}", span(lingering.spell.seconds))
    if seen := evidence.observations(state.evidence, workload.gpu_count):
        yield " · ".join(seen)


def _next(dossier: Dossier, last: float, now: float, at: At) -> str:
    coming = outlook(dossier.state, dossier.workload, dossier.limits, dossier.lingering)
    if isinstance(coming, str):
        return f"no alert, because {coming}"
    due = (
        f"in {span(coming.seconds)}, at {at(max(now, last + coming.seconds))}"
        if coming.seconds
        else "at the next sample"
    )
    return f"{coming.kind} ({'loud' if coming.loud else 'silent'}) {due}, if nothing changes"


def _phase(dossier: Dossier) -> str:
    phase, words = dossier.state.phase, dossier.limits.gpu_phases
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
    word = next((word for word in words if word.lower() in phase.name.lower()), None)
    return f"{phase.name}, from {source}: not CPU-only" + (f', as it holds "{word}"' if word else "")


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


def _rules(dossier: Dossier, brief: bool) -> Iterator[str]:
    limits, declared = dossier.limits, dossier.workload.idle_ok
    yield f"{limits.rule} matches" if limits.rule else "no [[rule]] matches"
    set_here = [key for key in ("ignore", "usd_per_hour", "chat_id") if key in limits.origins]
    for key in (*_SHOWN, *(["linger_after"] if dossier.lingering else []), *set_here):
        origin = limits.origins.get(key, "default")
        if not brief or origin not in ("default", "twice escalation_after"):
            yield f"{key} = {_value(limits, key)} ({origin})"
    if declared:
        capped = when(declared > limits.idle_ok_cap, f", capped from {span(declared)} by idle_ok_cap")
        yield f"its idle tiers wait {span(min(declared, limits.idle_ok_cap))} longer (watchdog-idle-ok{capped})"


def _value(limits: Limits, key: str) -> str:
    value = getattr(limits, key)
    if key.endswith("_after"):
        return span(value) if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _sent(message: Message, at: At) -> str:
    outcome = {
        "sent": "delivered",
        "logged": "logged only, as there is no [telegram]",
        "pending": f"not delivered yet: {message.error or 'it is next in line.'}",
        "superseded": "not sent, as a later message said more",
        "dropped": f"dropped: {message.error}",
    }.get(message.status, message.status)
    return f"{at(message.alert.time)} [{message.alert.kind}] {headline(message.alert)} – {outcome}"
