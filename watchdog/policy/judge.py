"""Applies the policy to one workload: state and a sample in; state and alerts out."""

from dataclasses import dataclass, replace

from watchdog.model import Alert, Kind, Moment, Sample, Workload
from watchdog.policy import episode as episodes
from watchdog.policy import phase as phases
from watchdog.policy.episode import Episode, Told
from watchdog.policy.limits import Limits
from watchdog.policy.phase import Phase
from watchdog.policy.verdict import Verdict, read

# A machine that its provider calls running can need this long to pull an image and start sshd.
BOOT_SECONDS = 10 * 60


@dataclass(frozen=True)
class State:
    """All that the policy remembers of one workload."""

    status: str = "unknown"
    reason: str = "not sampled yet"
    gpu_util: tuple[float | None, ...] | None = None
    gpu_count: int | None = None
    """The most GPUs seen since the machine booted, for workloads whose lane gives no count."""
    gpu_type: str | None = None
    boot: str | None = None
    phase: Phase = Phase()
    last_usable: Moment | None = None
    episode: Episode | None = None
    told: Told = Told()


@dataclass(frozen=True)
class Past:
    """What the earlier runs of a machine or job leave to its next one."""

    ended: float
    stated_phase: str | None = None


def begin(past: Past | None) -> State:
    return State(phase=phases.after_restart(past.stated_phase)) if past else State()


def legacy(past: Past | None, state: State, workload: Workload, now: Moment) -> Past | None:
    """The past after one more run. One that never came to run leaves no trace."""
    if workload.stage != "running":
        return past
    stated = state.phase.stated if workload.stated_phase is None else workload.stated_phase
    return Past(now.epoch, stated)


def judge(
    state: State, workload: Workload, sample: Sample, limits: Limits, now: Moment
) -> tuple[State, list[Alert]]:
    state = _note(state, workload, sample)
    workload = as_seen(workload, state)
    verdict = read(sample, workload.gpu_count, limits.idle_percent)
    if verdict.activity == "unknown":
        status = "starting" if _is_starting(state, workload, now) else "unknown"
        return replace(state, status=status, reason=verdict.reason), []
    episode, told, alerts = _follow_episode(state, workload, verdict, sample, limits, now)
    state = replace(
        state, status=verdict.activity, reason=verdict.reason, last_usable=now, episode=episode, told=told
    )
    return state, alerts


def depart(state: State, workload: Workload, limits: Limits, now: Moment, *, restarted: bool) -> list[Alert]:
    """The last word on a workload that a good listing no longer shows."""
    if limits.ignore or not (state.episode and state.episode.announced):
        return []
    cause = "restarted" if restarted else "gone"
    return [_alert(Kind.RESOLVED, cause, state.episode, state, as_seen(workload, state), now)]


def as_seen(workload: Workload, state: State) -> Workload:
    """The workload, with what its lane does not know of its GPUs filled in from samples."""
    if workload.gpu_count and workload.gpu_type:
        return workload
    return replace(
        workload,
        gpu_count=workload.gpu_count or state.gpu_count,
        gpu_type=workload.gpu_type or state.gpu_type,
    )


def cost(workload: Workload, seconds: float) -> float | None:
    return None if workload.usd_per_hour is None else workload.usd_per_hour * seconds / 3600


def _note(state: State, workload: Workload, sample: Sample) -> State:
    """Takes down what a sample says, whatever the verdict on it."""
    # Cards are taken out while a machine is off, so only a reboot lowers the count.
    rebooted = bool(sample.gpus) and sample.boot != state.boot
    return replace(
        state,
        gpu_util=tuple(gpu.util for gpu in sample.gpus) or None,
        gpu_count=max(len(sample.gpus), 0 if rebooted else state.gpu_count or 0) or None,
        gpu_type=(sample.gpus[0].name if sample.gpus else None) or state.gpu_type,
        boot=sample.boot if rebooted else state.boot,
        phase=phases.update(state.phase, workload.stated_phase, sample.logged_phase),
    )


def _is_starting(state: State, workload: Workload, now: Moment) -> bool:
    young = workload.started is not None and now.epoch - workload.started < BOOT_SECONDS
    return workload.stage != "running" or (young and state.last_usable is None and state.gpu_util is None)


def _follow_episode(
    state: State, workload: Workload, verdict: Verdict, sample: Sample, limits: Limits, now: Moment
) -> tuple[Episode | None, Told, list[Alert]]:
    before, told, phase = state.episode, state.told, state.phase.name
    episode = episodes.advance(before, verdict, episodes.gap(state.last_usable, now, sample.interval), now)
    if episode is None and before and before.announced and not limits.ignore:
        return None, told, [_alert(Kind.RESOLVED, "working", before, state, workload, now)]
    if episode is None or verdict.activity == "busy":
        return episode, told, []
    ahead = episodes.tiers_ahead(episode, told, workload, phase, limits)
    due = [tier for tier in ahead if tier.at <= episode.seconds]
    if not due:
        return episode, told, []
    if episodes.is_sparse_work(episode, limits):
        return Episode(now.epoch, util_sum=verdict.peak), told, []
    episode, told = episodes.fire(episode, told, due, phase)
    return episode, told, [_alert(due[-1].kind, due[-1].cause, episode, state, workload, now)]


def _alert(kind: Kind, cause: str, episode: Episode, state: State, workload: Workload, now: Moment) -> Alert:
    return Alert(
        kind,
        loud=kind in (Kind.ESCALATION, Kind.REMINDER),
        time=now.epoch,
        workload=workload,
        seconds=episode.seconds,
        wasted_usd=cost(workload, episode.seconds),
        phase=state.phase.name,
        cause=cause,
    )
