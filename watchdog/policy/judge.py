"""Applies the policy to one workload: state and a sample in; state and alerts out."""

from collections.abc import Sequence, Set

from watchdog.frozen import replace
from watchdog.model import Alert, Barrier, Gpu, Moment, Sample, Workload
from watchdog.policy import crash_loop, sight
from watchdog.policy import episode as episodes
from watchdog.policy import hang as hangs
from watchdog.policy import phase as phases
from watchdog.policy import width as widths
from watchdog.policy.lifetime import wind_up
from watchdog.policy.limits import Limits
from watchdog.policy.state import State
from watchdog.policy.turn import LONGEST_STEP, Hush, Turn, gap
from watchdog.policy.verdict import read

# A machine that its provider calls running can need this long to pull an image and start sshd.
BOOT_SECONDS = 10 * 60


def judge(
    state: State,
    workload: Workload,
    sample: Sample,
    limits: Limits,
    now: Moment,
    taken: Set[str] = frozenset(),
    hushes: Sequence[Hush] = (),
) -> tuple[State, list[Alert]]:
    """`taken` is the cards in the sample that belong to another workload on the same machine."""
    if workload.unlisted_since and workload.deadline and now.epoch > workload.deadline:
        problem = "it is past its time limit and cannot be listed, so it has probably ended."
        sample = Sample(problem=problem, barrier=Barrier("listing"), interval=sample.interval)
    since_usable = since_seen = gap(state.last_usable, now, sample.interval)
    if state.last_seen is not state.last_usable:
        since_seen = gap(state.last_seen, now, sample.interval)
    state = _note(state, workload, sample, now)
    workload, known = as_seen(workload, state), state.cards
    if taken:
        sample = replace(
            sample, gpus=tuple(gpu for gpu in sample.gpus if gpu.uuid not in taken), evidence=None
        )
        known = tuple(uuid for uuid in known if uuid not in taken)
    verdict = read(sample, workload.gpu_count, limits.idle_percent)
    turn = Turn(workload, limits, now, state.phase.name, sample, verdict, since_usable, since_seen, hushes)
    if taken and not known:
        return _stand_aside(state, turn), turn.alerts
    fault = sight.find_fault(sample, known)
    if state.loop or state.busy_samples < 2:
        state = _follow_loop(state, turn)
    if verdict.activity == "unknown":
        status = "starting" if _is_starting(state, workload, now) else "unknown"
        state = replace(state, status=status, reason=verdict.reason, idle_gpus=None)
    else:
        state = _follow_work(state, turn)
    if fault or state.fault or state.unseen or verdict.activity == "unknown":
        looping = bool(state.loop and state.loop.active)
        state = replace(
            state,
            fault=sight.follow_fault(state.fault, turn, fault),
            unseen=sight.follow_unseen(state.unseen, turn, faulty=bool(fault) or looping),
        )
    if fault:
        state = replace(state, status="fault", reason=fault)
    return state, turn.alerts


def glance(
    workload: Workload, sample: Sample, limits: Limits, now: Moment, taken: Set[str] = frozenset()
) -> State:
    """What one sample alone can show. Over time, `partial` and `hung` have to last before they are said."""
    state, _ = judge(State(), workload, sample, limits, now, taken)
    gpus = tuple(gpu for gpu in sample.gpus if gpu.uuid not in taken)
    verdict = read(replace(sample, gpus=gpus), as_seen(workload, state).gpu_count, limits.idle_percent)
    if state.status != "busy" or not gpus:
        return state
    if cards := hangs.spinning(gpus, verdict, workload.gpu_count, limits):
        return replace(state, status="hung", reason=f"it may be hung: {hangs.describe(cards, len(gpus))}")
    return _as_partial(state, gpus, verdict.each) if "idle" in verdict.each else state


def as_seen(workload: Workload, state: State) -> Workload:
    """The workload, with what its lane does not know of its GPUs filled in from samples."""
    count = len(state.cards) or None if workload.gpu_count is None else workload.gpu_count
    gpu_type = workload.gpu_type or state.gpu_type
    if count == workload.gpu_count and gpu_type is workload.gpu_type:
        return workload
    return replace(workload, gpu_count=count, gpu_type=gpu_type)


def cards_after(state: State, sample: Sample) -> tuple[str, ...]:
    # Cards are taken out while a machine is off, so only a reboot shortens the list.
    if sample.gpus and (len(sample.gpus) >= len(state.cards) or sample.boot != state.boot):
        return tuple([gpu.uuid for gpu in sample.gpus])
    return state.cards


def _note(state: State, workload: Workload, sample: Sample, now: Moment) -> State:
    """Takes down what a sample says, whatever the verdict on it."""
    gpus = sample.gpus
    return replace(
        state,
        gpu_util=tuple([gpu.util for gpu in gpus]) or None,
        last_seen=now,
        barrier=sample.barrier,
        evidence=sample.evidence,
        cards=cards_after(state, sample),
        gpu_type=(gpus[0].name if gpus else None) or state.gpu_type,
        boot=sample.boot if gpus else state.boot,
        phase=phases.update(state.phase, workload.stated_phase, sample.logged_phase),
    )


def _is_starting(state: State, workload: Workload, now: Moment) -> bool:
    young = workload.started is not None and now.epoch - workload.started < BOOT_SECONDS
    unread = state.last_usable is None and state.gpu_util is None and not state.barrier
    return workload.stage != "running" or (young and unread and not (state.unseen and state.unseen.told))


def _stand_aside(state: State, turn: Turn) -> State:
    """All its cards are judged and priced as part of other workloads."""
    wind_up(state, turn, "taken", loop=True)
    busy = any((util or 0) > turn.limits.idle_percent for util in state.gpu_util or ())
    status = "busy" if busy else "idle" if state.gpu_util and None not in state.gpu_util else "unknown"
    reason = "its GPUs are counted under another workload on the same machine"
    state = replace(state, episode=None, hang=None, width=None, fault=None, unseen=None, loop=None)
    return replace(state, status=status, reason=reason, idle_gpus=0, last_usable=turn.now)


def _follow_loop(state: State, turn: Turn) -> State:
    if turn.verdict.activity == "busy" and state.busy_samples < 2:
        state = replace(state, busy_samples=state.busy_samples + 1)
    if state.loop is None:
        return state
    if state.busy_samples == 2:
        episodes.end(state.loop.total, turn, "loop", "working")
        return replace(state, loop=None)
    if state.loop.active and state.loop.this_run > crash_loop.LONGEST_RUN:
        episodes.end(state.loop.total, turn, "loop", "stable")
        return replace(state, loop=None)
    return replace(state, loop=crash_loop.follow(state.loop, turn))


def _follow_work(state: State, turn: Turn) -> State:
    """Takes a usable sample."""
    workload, verdict, gpus = turn.workload, turn.verdict, turn.sample.gpus
    if state.last_usable is None:
        from_start = workload.started is not None and turn.now.epoch - workload.started <= LONGEST_STEP
    else:
        from_start = state.from_start and turn.since_usable.observed > 0
    told, hang, width, peak_watts = state.told, state.hang, state.width, state.peak_watts
    spinning = hangs.spinning(gpus, verdict, workload.gpu_count, turn.limits)
    episode = episodes.advance(state.episode, turn, spinning=bool(spinning))
    if verdict.activity == "busy":
        for gpu in gpus:
            peak_watts = max(peak_watts, gpu.power_w or 0)
    elif episode and not (state.loop and state.loop.active):
        episode, told = episodes.speak(
            episode, told, turn, never_worked=from_start and not state.busy_samples and not workload.remainder
        )
    if hang or spinning:
        hang = hangs.follow(hang, turn, spinning, peak_watts)
    if verdict.activity == "busy" and len(gpus) > 1:
        # A hang that has held for a while explains the idle cards beside it.
        nearly = min(turn.limits.hang_after, turn.limits.partial_after) / 2
        width = widths.follow(
            width, turn, hushed=bool(hang and (hang.spell.told or hang.spell.seconds >= nearly))
        )
    hung = hang and spinning and hang.spell.seconds >= turn.limits.hang_after
    state = replace(
        state,
        status="hung" if hung else verdict.activity,
        reason=f"it may be hung: {hangs.describe(spinning, len(gpus))}" if hung else verdict.reason,
        idle_gpus=len(gpus) if hung or verdict.activity == "idle" else verdict.each.count("idle"),
        last_usable=turn.now,
        from_start=from_start,
        peak_watts=peak_watts,
        episode=episode,
        told=told,
        hang=hang,
        width=width,
    )
    partial = state.status == "busy" and width and width.spell and "idle" in verdict.each
    return _as_partial(state, gpus, verdict.each) if partial else state


def _as_partial(state: State, gpus: tuple[Gpu, ...], each: tuple[str, ...]) -> State:
    idle = [gpu for gpu, activity in zip(gpus, each, strict=True) if activity == "idle"]
    return replace(
        state, status="partial", reason=f"{len(idle)} of {len(gpus)} GPUs idle: {widths.name_cards(idle)}"
    )
