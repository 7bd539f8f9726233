"""Lets a large listing share the workloads that have not changed with the listing before it."""

from collections.abc import Iterable

from watchdog.model import Workload


class Unchanged:
    """With this a workload is in memory once, and the engine sees at a glance that it is the same."""

    def __init__(self) -> None:
        self._last: dict[str, Workload] = {}

    def reuse(self, workloads: Iterable[Workload]) -> tuple[Workload, ...]:
        """Returns the workloads, with the last listing's own object in place of each that equals it."""
        last = self._last
        listed = tuple(last[each.id] if last.get(each.id) == each else each for each in workloads)
        self._last = {each.id: each for each in listed}
        return listed
