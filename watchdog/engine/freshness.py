"""Notices by the engine's own clock what has not been looked at, whether or not anything reported a failure."""

from collections.abc import Mapping

from watchdog.engine.context import Context
from watchdog.model import Moment, Sample, Workload
from watchdog.model.facts import WatchdogGap
from watchdog.policy.gaps import elapsed, patience
from watchdog.policy.state import Tracked


class Freshness:
    """Knows when each workload was last sampled, and when the last sweep ended."""

    def __init__(self, context: Context, last_tick: Moment | None) -> None:
        self._context = context
        self._sampled: dict[str, float] = {}
        self._last_tick = last_tick
        self._started: Moment | None = None
        self._has_ticked = False

    def start(self, now: Moment) -> None:
        self._started = self._started or now

    def note_samples(self, samples: Mapping[str, Sample], now: Moment) -> None:
        for key in samples:
            self._sampled[key] = now.steady

    def overdue(self, fleet: Mapping[str, Tracked], now: Moment) -> dict[str, Sample]:
        """Returns a sample that proves nothing for each workload whose real ones have stopped coming."""
        self._sampled = sampled = {key: self._sampled.get(key, now.steady) for key in fleet}
        soonest = now.steady - patience(self._context.sample_every)
        late = ((key, self._interval(fleet[key].listed)) for key, at in sampled.items() if at < soonest)
        return {
            key: Sample(interval=interval, overdue=True)
            for key, interval in late
            if now.steady - sampled[key] > patience(interval)
        }

    def gap(self, now: Moment) -> WatchdogGap | None:
        """Takes a tick, and returns the time before it in which nothing was watched, if that was long."""
        context, last, was_running = self._context, self._last_tick, self._has_ticked
        until = now if was_running else self._started or now
        self._last_tick, self._has_ticked = now, True
        usual = patience(context.sample_every) if was_running else 2 * context.sample_every
        after = context.rules.base.blind_after
        if last and after and (seconds := elapsed(last, until)) > max(after, usual):
            return WatchdogGap(until.epoch - seconds, until.epoch, was_running)
        return None

    def _interval(self, workload: Workload) -> float:
        access, context = workload.access, self._context
        with_listing = context.discover_every if access.sampled_by else 0
        return max(context.sample_every, access.sample_every or 0, with_listing)
