"""Keeps a cause that comes and goes to one episode, so that it cannot raise a storm of alerts.

Everything is in proportion to the condition's own threshold:

- Time in which a condition is clear counts towards the end of its episode, and time in which it holds again counts
  against that. When none is left, or it has held for its threshold, it has *returned*.
- A failure must be clear for half its threshold before its end is told. Waste ends at once.
- After a return, the end waits longer, and more so after each further one.
- A condition *flaps* once it has returned twice, or soon after its end was told.
- It has stopped flapping when it has held without a break for the longest of these waits.
"""

from dataclasses import dataclass

from watchdog.frozen import replace

# The wait is at most this many thresholds, and no more than two hours unless the threshold is itself long.
_MOST_THRESHOLDS = 12
_LEAST_THRESHOLDS = 3
_USUAL_LONGEST = 2 * 3600
# The end waits this many times as long as any pause that has proved not to be the end.
_PAUSES = 4
_FLAPPING_RETURNS = 2
# Some conditions are announced at first sight, and no threshold means much that is over in a look or two.
_LEAST_LOOKS = 5


def scale(threshold: float, interval: float) -> float:
    """Returns the threshold that hysteresis goes by, for a condition that is looked at once in each `interval`."""
    return max(threshold, _LEAST_LOOKS * interval)


@dataclass(frozen=True)
class Hysteresis:
    """How one condition of one subject has come and gone. Times are seconds."""

    threshold: float
    clear: float = 0.0
    """What counts towards the episode's end so far."""
    stretch: float = 0.0
    """For how long it has held without a break."""
    returns: int = 0
    longest_pause: float = 0.0
    told: bool = False
    """An alert of this episode has said that it flaps."""
    ended: float | None = None
    """When the end of its last announced episode was told."""

    @property
    def is_flapping(self) -> bool:
        return self.returns >= _FLAPPING_RETURNS

    @property
    def longest_wait(self) -> float:
        most = min(_MOST_THRESHOLDS * self.threshold, _USUAL_LONGEST)
        return max(most, _LEAST_THRESHOLDS * self.threshold)

    def wait(self, *, is_failure: bool) -> float:
        """Returns how long the condition must be clear before its end is told."""
        if not self.returns:
            return self.threshold / 2 if is_failure else 0
        return min(max((1 + self.returns) * self.threshold, _PAUSES * self.longest_pause), self.longest_wait)

    def remembers(self, now: float) -> bool:
        """Whether an episode that began now would be a return of the last."""
        return self.ended is not None and abs(now - self.ended) <= self.longest_wait

    def for_next_episode(self, now: float) -> "Hysteresis | None":
        if self.ended is None or not self.remembers(now):
            return None
        pause, returns = max(self.longest_pause, now - self.ended), max(self.returns, _FLAPPING_RETURNS)
        return Hysteresis(self.threshold, returns=returns, longest_pause=pause, ended=self.ended)

    def after_holding(self, seconds: float, proof: float) -> "Hysteresis":
        """The condition has held for `seconds` more. A stretch as long as `proof` is a return by itself."""
        stretch = self.stretch + seconds
        if stretch >= self.longest_wait:
            return Hysteresis(self.threshold, stretch=stretch)
        clear = 0.0 if stretch >= proof else max(0.0, self.clear - seconds)
        if clear or not self.clear:
            return replace(self, stretch=stretch, clear=clear)
        pause = max(self.longest_pause, self.clear + self.stretch)
        return replace(self, stretch=stretch, clear=0.0, returns=self.returns + 1, longest_pause=pause)

    def after_clear(self, seconds: float) -> "Hysteresis":
        return replace(self, stretch=0.0, clear=self.clear + seconds)
