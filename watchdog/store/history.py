"""Records each sample and, by the hour, each workload's totals and each cluster's queue."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from watchdog.frozen import replace
from watchdog.model import Access, Moment, WaitingJob, Workload
from watchdog.policy.waste import Waste
from watchdog.store.forms.workloads import WORKLOAD
from watchdog.store.write_buffer import WriteBuffer

# These two add nothing for a run that a damaged file has lost, and so cannot fail the commit that they are in.
_ADD_SAMPLE = "REPLACE INTO samples SELECT ?, key, ? FROM runs WHERE id = ?"
_ADD_TOTALS = """
    INSERT INTO totals SELECT ?, key, ?, ?, ?, ?, ? FROM runs WHERE id = ? ON CONFLICT (hour, run) DO UPDATE SET
        held = held + excluded.held, idle = idle + excluded.idle, unobserved = unobserved + excluded.unobserved,
        unpriced_idle = unpriced_idle + excluded.unpriced_idle, wasted_usd = wasted_usd + excluded.wasted_usd
"""
_ADD_WAIT = """
    INSERT INTO waits VALUES (?, ?, ?, ?) ON CONFLICT (hour, cluster, owner) DO UPDATE SET
        gpu_seconds = gpu_seconds + excluded.gpu_seconds
"""
_PUT_RUN = """
    INSERT INTO runs (id, workload) VALUES (?, ?)
    ON CONFLICT (id) DO UPDATE SET workload = excluded.workload, ended = NULL
"""
_PRUNE_RUNS = "DELETE FROM runs WHERE ended < ?"


@dataclass(slots=True)
class _Totals:
    """What one workload adds to one hour, in GPU-seconds and dollars."""

    held: float = 0.0
    idle: float = 0.0
    unobserved: float = 0.0
    unpriced_idle: float = 0.0
    wasted_usd: float = 0.0


class History:
    """Stages samples as they come, and adds up totals in memory until `flush`."""

    def __init__(self, writes: WriteBuffer) -> None:
        self._writes = writes
        self._runs: dict[str, Workload] = {}
        self._totals: dict[tuple[int, str], _Totals] = {}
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
        key, held = (int(now.epoch // 3600), workload.id), workload.gpu_count or 0
        totals = self._totals.get(key) or self._totals.setdefault(key, _Totals())
        totals.held += held * seconds
        if waste is None:
            totals.unobserved += held * seconds
        for _, idle_gpus, seconds in (each for each in waste or () if each.cause != "low-use"):
            totals.idle += idle_gpus * seconds
            if workload.usd_per_hour is None:
                totals.unpriced_idle += idle_gpus * seconds
            else:
                totals.wasted_usd += workload.usd_per_hour * idle_gpus / max(held, idle_gpus) * seconds / 3600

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

    def flush(self) -> None:
        if not self._writes.error:
            for (hour, run), t in self._totals.items():
                if t.held:
                    values = (t.held, t.idle, t.unobserved, t.unpriced_idle, t.wasted_usd)
                    self._writes.stage(object(), _ADD_TOTALS, hour, *values, run)
            self._totals.clear()

    def prune(self, now: Moment, keep_samples: float, keep_totals: float) -> None:
        self._writes.stage(
            "prune samples", "DELETE FROM samples WHERE time < ?", (now.epoch - keep_samples) * 1000
        )
        hour = (now.epoch - keep_totals) / 3600
        self._writes.stage("prune totals", "DELETE FROM totals WHERE hour + 1 < ?", hour)
        self._writes.stage("prune waits", "DELETE FROM waits WHERE hour + 1 < ?", hour)
        self._writes.stage("prune runs", _PRUNE_RUNS, now.epoch - max(keep_samples, keep_totals) - 2 * 3600)
