"""The start and the end of a run, and what passes from one run to the next."""

from watchdog.frozen import replace
from watchdog.model import Alert, Moment, Workload
from watchdog.policy import episode as episodes
from watchdog.policy import spell as spells
from watchdog.policy.crash_loop import LONGEST_PAUSE, Loop
from watchdog.policy.episode import Episode
from watchdog.policy.limits import Limits
from watchdog.policy.phase import Phase, after_restart
from watchdog.policy.state import Past, State
from watchdog.policy.turn import Turn


def begin(past: Past | None, workload: Workload, now: Moment) -> State:
    # What has no start time cannot be seen to restart.
    loop = Loop(Episode(now.epoch)) if workload.started is not None else None
    if past is None:
        return State(loop=loop)
    phase = after_restart(past.stated_phase) if workload.stage == "running" else Phase()
    if loop and past.loop and now.epoch - past.ended <= LONGEST_PAUSE:
        return State(
            phase=phase,
            loop=replace(past.loop, runs=past.loop.runs + 1, this_run=0.0),
            last_seen=past.last_seen,
        )
    return State(phase=phase, loop=loop)


def wind_up(state: State, turn: Turn, cause: str, *, loop: bool = False) -> None:
    """Resolves all that was announced of a run. A crash loop outlives the run, unless `loop` says otherwise."""
    episodes.end(state.loop.total if loop and state.loop else None, turn, "loop", cause)
    episodes.end(state.episode, turn, "idle", cause)
    spells.end(state.hang.spell if state.hang else None, turn, "hang", cause)
    spells.end(state.width.spell if state.width else None, turn, "width", cause)
    spells.end(state.fault, turn, "fault", cause)
    spells.end(state.unseen, turn, "unseen", cause)


def depart(
    state: State, workload: Workload, past: Past | None, limits: Limits, now: Moment, *, restarted: bool
) -> tuple[Past | None, list[Alert]]:
    """The last word on a workload that a good listing no longer shows, and what it leaves behind."""
    turn = Turn(workload, limits, now, state.phase.name)
    running = workload.stage == "running"
    wind_up(state, turn, "gone" if not restarted else "restarted" if running else "booted")
    if not running:
        if past and state.loop and state.loop.total.announced:
            past = replace(past, ended=now.epoch, workload=workload)
        return past, turn.alerts
    loop = state.loop
    # A run that lasted long enough to escalate by itself did not crash. Someone acted on it.
    if (
        loop
        and not loop.active
        and ((state.episode and state.episode.escalated) or (state.unseen and state.unseen.loud))
    ):
        loop = None
    return Past(
        now.epoch,
        state.phase.stated if workload.stated_phase is None else workload.stated_phase,
        loop,
        state.last_seen if restarted else None,
        workload if loop and loop.total.announced else None,
    ), turn.alerts


def expire(past: Past, limits: Limits, now: Moment) -> tuple[Past, list[Alert]]:
    """Ends an announced crash loop once no new run has come for a while."""
    if not past.workload or not past.loop or now.epoch - past.ended <= LONGEST_PAUSE:
        return past, []
    turn = Turn(past.workload, limits, now)
    episodes.end(past.loop.total, turn, "loop", "gone")
    return Past(past.ended, past.stated_phase), turn.alerts
