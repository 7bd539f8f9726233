"""Runs one sample of one workload through the checks, and their answers through the timers."""

from collections.abc import Sequence, Set
from operator import attrgetter

from watchdog.frozen import replace
from watchdog.model import Barrier, Condition, Gpu, Moment, Outcome, Sample, Workload
from watchdog.model.reasons import NotJudged
from watchdog.policy import lifetime, shared_host
from watchdog.policy import phase as phases
from watchdog.policy.checks import crash_loop, fault, hang, idle, low_use, partial_idle, unobservable
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.gaps import LONGEST_STEP, gap
from watchdog.policy.silences import Silence, note_on_it
from watchdog.policy.state import WorkloadState, as_seen
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import Answer, Cost, Due, advance
from watchdog.policy.verdict import Verdict, read

# A machine that its provider calls running can need this long to pull an image and start sshd.
BOOT_SECONDS = 10 * 60
_UUID, _UTIL = attrgetter("uuid"), attrgetter("util")
_FAILURES = frozenset((Condition.FAULT, Condition.UNOBSERVABLE))


def judge(
    before: WorkloadState,
    workload: Workload,
    sample: Sample,
    thresholds: Thresholds,
    now: Moment,
    taken: Set[str] = frozenset(),
    silences: Sequence[Silence] = (),
    *,
    one_look: bool = False,
) -> tuple[WorkloadState, list[Due]]:
    """Returns the workload's new state, and the alerts that are due.

    `taken` is the cards in the sample that belong to another workload on the same machine. With `one_look`
    there will be no second sample, so the status says `partial` or `hung` without waiting for that to last.
    """
    verdict = None
    if before.unlisted_since and workload.deadline and now.epoch > workload.deadline:
        sample = Sample(barrier=Barrier("listing"), interval=sample.interval)
        verdict = Verdict("unknown", NotJudged("past-deadline"))
    since_usable = since_seen = gap(before.last_usable, now, sample.interval)
    if before.last_seen is not before.last_usable:
        since_seen = gap(before.last_seen, now, sample.interval)
    state = _note(before, workload, sample, now, remainder=bool(taken))
    workload, known = as_seen(workload, state), state.cards
    if taken:
        sample, known = own_part(sample, taken), tuple(uuid for uuid in known if uuid not in taken)
        if not known:
            return state, _stand_aside(state, thresholds, now)
    verdict = verdict or read(sample, workload.gpu_count, thresholds.idle_percent, shared=workload.shared)
    evaluation = Evaluation(
        workload, state, thresholds, now, sample, verdict, since_usable, since_seen, silences
    )
    due: list[Due] = []
    state.free_gpus = verdict.each.count("free")

    for condition, timer in state.timers.items() if silences else ():
        state.timers[condition] = note_on_it(timer, silences, condition, thresholds.escalate_at_usd)
    if verdict.activity == "busy" and state.busy_samples < 2:
        state.busy_samples += 1
        state.earlier = Cost() if state.busy_samples == 2 else state.earlier
    if state.crash_loop:
        state.crash_loop, answer = crash_loop.check(evaluation, state.crash_loop)
        _advance(Condition.CRASH_LOOP, answer, evaluation, due)
    if verdict.activity == "unknown":
        state.status = "starting" if _is_starting(state, workload, now) else "unknown"
        state.reason, state.idle_gpus = verdict.reason, None
    else:
        _judge_usable(evaluation, due, one_look)
    failure = fault.find(sample, known)
    if failure or verdict.activity == "unknown" or not _FAILURES.isdisjoint(state.timers):
        _advance(
            Condition.FAULT,
            fault.check(evaluation, failure, fewer_cards=len(state.cards) < len(before.cards)),
            evaluation,
            due,
        )
        _advance(
            Condition.UNOBSERVABLE, unobservable.check(evaluation, faulty=bool(failure)), evaluation, due
        )
    if failure:
        state.status, state.reason = "fault", failure
    return state, due


def cards_after(state: WorkloadState, sample: Sample) -> tuple[str, ...]:
    """Returns the UUIDs that a workload is known to have, once this sample is taken into account."""
    # Cards are taken out while a machine is off, so only a reboot shortens the list.
    if sample.gpus and (len(sample.gpus) >= len(state.cards) or sample.boot != state.boot):
        return tuple(map(_UUID, sample.gpus))
    return state.cards


def own_part(sample: Sample, taken: Set[str]) -> Sample:
    """Returns a sample without the cards of other workloads, and without the evidence that mixes them in."""
    return replace(sample, gpus=tuple(gpu for gpu in sample.gpus if gpu.uuid not in taken), evidence=None)


def _advance(condition: Condition, answer: Answer, evaluation: Evaluation, due: list[Due]) -> None:
    if answer is None:
        return
    timers, dormant = evaluation.state.timers, evaluation.state.dormant
    timer, alert = advance(
        condition,
        timers.get(condition) or dormant.get(condition),
        answer,
        evaluation.now.epoch,
        silenced=evaluation.is_silenced(condition),
    )
    if condition in dormant:
        evaluation.state.dormant = dormant = {
            key: each for key, each in dormant.items() if key is not condition
        }
    if timer and not timer.dormant:
        timers[condition] = timer
    else:
        timers.pop(condition, None)
        if timer:
            evaluation.state.dormant = dormant | {condition: timer}
    if alert:
        due.append(alert)


def _note(
    state: WorkloadState, workload: Workload, sample: Sample, now: Moment, *, remainder: bool
) -> WorkloadState:
    """Returns a copy of the state with what a sample says, whatever the verdict on it."""
    gpus, state = sample.gpus, state.copy()
    state.cards, state.remainder = cards_after(state, sample), remainder
    state.gpu_util = tuple(map(_UTIL, gpus)) or None
    state.last_seen, state.barrier, state.evidence = now, sample.barrier, sample.evidence
    state.phase = phases.update(state.phase, workload.stated_phase, sample.logged_phase)
    if gpus:
        state.gpu_type, state.boot = gpus[0].name or state.gpu_type, sample.boot
    return state


def _is_starting(state: WorkloadState, workload: Workload, now: Moment) -> bool:
    young = workload.started is not None and now.epoch - workload.started < BOOT_SECONDS
    unread = state.last_usable is None and state.gpu_util is None and not state.barrier
    return workload.stage != "running" or (
        young and unread and not state.has_announced(Condition.UNOBSERVABLE)
    )


def _stand_aside(state: WorkloadState, thresholds: Thresholds, now: Moment) -> list[Due]:
    """Ends the episodes of a workload whose cards are all judged and priced as part of others."""
    due = lifetime.resolve(state.timers, Outcome.REASSIGNED, now)
    state.timers, state.hang, state.partial_idle, state.low_use, state.crash_loop = {}, None, None, None, None
    busy = any((util or 0) > thresholds.idle_percent for util in state.gpu_util or ())
    state.status = "busy" if busy else "idle" if state.gpu_util and None not in state.gpu_util else "unknown"
    state.reason, state.idle_gpus, state.last_usable = NotJudged("reassigned"), 0, now
    return due


def _judge_usable(evaluation: Evaluation, due: list[Due], one_look: bool) -> None:
    """Runs the checks that need a sample that is idle or busy."""
    state, workload, gpus = evaluation.state, evaluation.workload, evaluation.sample.gpus
    busy = evaluation.verdict.activity == "busy"
    if state.last_usable is None:
        # A large image takes long to pull, and nothing works meanwhile.
        has_booted = state.status == "starting" and evaluation.since_seen.observed
        longest = unobservable.LONGEST_BOOT if has_booted else LONGEST_STEP
        state.from_start = workload.started is not None and evaluation.now.epoch - workload.started <= longest
    elif not evaluation.since_usable.observed:
        state.from_start = False
    state.last_usable = evaluation.now
    if not evaluation.held_share:
        state.peak_watts = 0.0  # What was drawn before says nothing of the next user's job.
    for gpu in gpus if busy else ():
        if gpu.power_w and gpu.power_w > state.peak_watts:
            state.peak_watts = gpu.power_w
    spinning = hang.spinning_cards(evaluation)

    is_low = evaluation.verdict.peak < evaluation.thresholds.low_use_percent
    if is_low or state.low_use or Condition.LOW_USE in state.timers:
        state.low_use, answer = low_use.check(evaluation, state.low_use)
        _advance(Condition.LOW_USE, answer, evaluation, due)
    if not busy or Condition.IDLE in state.timers:
        _judge_idle(evaluation, due)
    if spinning or state.hang or Condition.HANG in state.timers:
        state.hang, answer = hang.check(evaluation, state.hang, spinning)
        _advance(Condition.HANG, answer, evaluation, due)
    if (busy or state.partial_idle or workload.shared) and len(gpus) > 1:
        seen = shared_host.for_partial_idle(evaluation) if workload.shared else evaluation
        state.partial_idle, answer = partial_idle.check(seen, state.partial_idle)
        _advance(Condition.PARTIAL_IDLE, answer, evaluation, due)
    _set_status(evaluation, spinning, one_look)


def _judge_idle(evaluation: Evaluation, due: list[Due]) -> None:
    state = evaluation.state
    if evaluation.workload.shared:
        state.idle = replace(state.idle, cards=shared_host.episode_cards(evaluation))
        evaluation = shared_host.for_idle(evaluation, state.idle.cards)
    if evaluation.verdict.activity != "unknown":
        state.idle, answer = idle.check(evaluation, state.idle)
        _advance(Condition.IDLE, answer, evaluation, due)


def _set_status(evaluation: Evaluation, spinning: list[Gpu], one_look: bool) -> None:
    state, verdict, gpus = evaluation.state, evaluation.verdict, evaluation.sample.gpus
    state.status, state.reason = verdict.activity, verdict.reason
    held = len(gpus) - state.free_gpus
    state.idle_gpus = held if verdict.activity == "idle" else verdict.each.count("idle")
    hung = spinning and state.holding(Condition.HANG)
    if hung and (one_look or hung.seconds >= evaluation.thresholds.hang_after):
        state.status, state.reason, state.idle_gpus = "hung", hang.describe(spinning, len(gpus)), held
        state.hang = state.hang and replace(state.hang, counted=True)
    elif evaluation.workload.shared and state.status == "idle" and held:
        state.reason = evaluation.describe_idle()
    elif state.status == "busy" and state.idle_gpus and (one_look or _has_idle_cards(evaluation)):
        state.status, state.reason = "partial", evaluation.describe_idle()


def _has_idle_cards(evaluation: Evaluation) -> bool:
    """Whether an episode goes on for some cards, while others work."""
    state = evaluation.state
    is_apart = evaluation.workload.shared and Condition.IDLE in state.timers
    return is_apart or state.holding(Condition.PARTIAL_IDLE) is not None
