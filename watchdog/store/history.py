"""Records each sample and, by the hour, each workload's totals and each cluster's queue."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, fields
from operator import attrgetter

from watchdog.frozen import replace
from watchdog.model import Access, Moment, WaitingJob, Workload
from watchdog.policy.waste import Cause, Waste
from watchdog.store.forms.workloads import WORKLOAD
from watchdog.store.write_buffer import WriteBuffer

_TOTALS_PER_TURN = 2000
# These two add nothing for a run that a damaged file has lost, and so cannot fail the commit that they are in.
_ADD_SAMPLE = "REPLACE INTO samples SELECT ?, key, ? FROM runs WHERE id = ?"
_ADD_TOTALS = """
    INSERT INTO totals SELECT ?, key, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM runs WHERE id = ?
    ON CONFLICT (hour, run) DO UPDATE SET
        held = held + excluded.held, idle = idle + excluded.idle, unobserved = unobserved + excluded.unobserved,
        unpriced_idle = unpriced_idle + excluded.unpriced_idle, wasted_usd = wasted_usd + excluded.wasted_usd,
        lane = excluded.lane, owner = excluded.owner, spent_usd = spent_usd + excluded.spent_usd,
        unpriced = unpriced + excluded.unpriced, low_use = coalesce(low_use, 0) + excluded.low_use
"""
_ADD_CAUSE = """
    INSERT INTO causes VALUES (?, ?, ?, ?, ?) ON CONFLICT (hour, cause) DO UPDATE SET
        gpu_seconds = gpu_seconds + excluded.gpu_seconds, unpriced = unpriced + excluded.unpriced,
        usd = usd + excluded.usd
"""
_ADD_WAIT = """
    INSERT INTO waits VALUES (?, ?, ?, ?) ON CONFLICT (hour, cluster, owner) DO UPDATE SET
        gpu_seconds = gpu_seconds + excluded.gpu_seconds
"""
_PUT_RUN = """
    INSERT INTO runs (id, workload) VALUES (?, ?)
    ON CONFLICT (id) DO UPDATE SET workload = excluded.workload, ended = NULL
"""


@dataclass(slots=True)
class _Totals:
    """What one workload adds to one hour, in GPU-seconds and dollars."""

    held: float = 0.0
    idle: float = 0.0
    unobserved: float = 0.0
    unpriced_idle: float = 0.0
    wasted_usd: float = 0.0
    lane: str = ""
    owner: str | None = None
    spent_usd: float = 0.0
    unpriced: float = 0.0
    low_use: float = 0.0
    causes: "defaultdict[Cause, _OfCause] | None" = None


@dataclass(slots=True)
class _OfCause:
    """What one cause of waste adds to one hour."""

    gpu_seconds: float = 0.0
    unpriced: float = 0.0
    usd: float = 0.0


_TOTALS_ROW = attrgetter(*(each.name for each in fields(_Totals) if each.name != "causes"))


class History:
    """Stages samples as they come, and adds up totals in memory until `flush`."""

    def __init__(self, writes: WriteBuffer) -> None:
        self._writes = writes
        self._runs: dict[str, Workload] = {}
        self._totals: defaultdict[tuple[int, str], _Totals] = defaultdict(_Totals)
        self.keeps_samples = True

    def describe(self, workload: Workload) -> None:
        """Records a run, or a change to it."""
        known = self._runs.get(workload.id)
        if known is not workload and known != workload:
            self._runs[workload.id] = workload
            # Nobody will need to know how it was reached.
            text = WORKLOAD.dump(replace(workload, access=Access()))
            self._writes.stage(("runs", workload.id), _PUT_RUN, workload.id, text)

    def add(self, workload: Workload, sample: bytes, now: Moment) -> None:
        """Records a sample, as `sample_codec` packs it."""
        self.describe(workload)
        # While nothing can be saved, samples would only pile up in memory.
        if self.keeps_samples and not self._writes.error:
            self._writes.stage(object(), _ADD_SAMPLE, round(now.epoch * 1000), sample, workload.id)

    def count(self, workload: Workload, waste: Iterable[Waste] | None, seconds: float, now: Moment) -> None:
        """Books the time since a workload's last sample. `waste` is `None` if this one proved nothing."""
        held, price = workload.gpu_count or 0, workload.usd_per_hour
        for hour, part in _by_hour(now.epoch, seconds) if held else ():
            totals = self._totals_of(workload, hour)
            totals.held += held * part
            if waste is None:
                totals.unobserved += held * part
            if price is None:
                totals.unpriced += held * part
            else:
                totals.spent_usd += price * part / 3600
        for each in waste or () if held else ():
            for hour, part in _by_hour(now.epoch, each.seconds):
                self._count_waste(workload, each.cause, hour, min(each.gpus, held) * part, held)

    def _count_waste(
        self, workload: Workload, cause: Cause, hour: int, gpu_seconds: float, held: int
    ) -> None:
        totals = self._totals_of(workload, hour)
        totals.causes = totals.causes or defaultdict(_OfCause)
        of_cause = totals.causes[cause]
        unpriced = gpu_seconds if workload.usd_per_hour is None else 0
        usd = (workload.usd_per_hour or 0) * gpu_seconds / held / 3600
        of_cause.gpu_seconds += gpu_seconds
        of_cause.unpriced += unpriced
        of_cause.usd += usd
        if cause == "low-use":
            totals.low_use += gpu_seconds
        else:
            totals.idle += gpu_seconds
            totals.unpriced_idle += unpriced
            totals.wasted_usd += usd

    def _totals_of(self, workload: Workload, hour: int) -> _Totals:
        totals = self._totals[hour, workload.id]
        totals.lane, totals.owner = workload.lane, workload.owner
        return totals

    def count_queue(self, cluster: str, queue: Iterable[WaitingJob], seconds: float, now: Moment) -> None:
        """Books the time since a cluster's last listing."""
        gpus: Counter[str] = Counter()
        for each in queue if seconds and not self._writes.error else ():
            gpus[each.owner] += each.gpus
        for owner, number in gpus.items():
            self._writes.stage(object(), _ADD_WAIT, int(now.epoch // 3600), cluster, owner, number * seconds)

    def end(self, workload_id: str, now: Moment) -> None:
        self._runs.pop(workload_id, None)
        self._writes.stage(object(), "UPDATE runs SET ended = ? WHERE id = ?", now.epoch, workload_id)

    def save_again(self) -> None:
        """Has each run recorded anew at its next sample."""
        self._runs.clear()

    def flush(self, only: Container[str] | None = None) -> None:
        """Stages the totals so far: of all workloads, or `only` of those with these ids."""
        self._stage_totals([key for key in self._totals if only is None or key[1] in only])

    async def flush_in_turns(self) -> None:
        """`flush`, which lets the other loops run meanwhile."""
        keys = list(self._totals)
        for first in range(0, len(keys), _TOTALS_PER_TURN):
            self._stage_totals(keys[first : first + _TOTALS_PER_TURN])
            await self._writes.keep_up()

    def _stage_totals(self, keys: Iterable[tuple[int, str]]) -> None:
        for hour, run in () if self._writes.error else keys:
            if totals := self._totals.pop((hour, run), None):
                self._writes.stage(object(), _ADD_TOTALS, hour, *_TOTALS_ROW(totals), run)
                for cause, its in (totals.causes or {}).items():
                    self._writes.stage(
                        object(), _ADD_CAUSE, hour, cause, its.gpu_seconds, its.unpriced, its.usd
                    )


def _by_hour(end: float, seconds: float) -> Iterator[tuple[int, float]]:
    """Yields each clock hour of the `seconds` up to `end`, latest first, with the part of them that lies in it."""
    hour, part = int(end // 3600), end % 3600
    while seconds > 0:
        if part:
            yield hour, min(part, seconds)
        hour, seconds, part = hour - 1, seconds - part, 3600
