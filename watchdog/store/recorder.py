"""Stages each change that the engine hands out, so that it is saved with the alerts that came with it."""

from typing import assert_never

from pydantic_core import to_json

from watchdog.engine import records
from watchdog.model import Moment
from watchdog.policy.state import Tracked
from watchdog.store import sample_codec
from watchdog.store.forms.state import (
    ACTIVE_CONDITION,
    DETACHED_RUN,
    PREVIOUS_RUN,
    THRESHOLDS,
    WORKLOAD_STATE,
)
from watchdog.store.forms.workloads import WORKLOAD
from watchdog.store.history import History
from watchdog.store.write_buffer import WriteBuffer
from watchdog.wording.status import workload_row

_PUT_STATE = """
    INSERT INTO states VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
        state = excluded.state, view = excluded.view, sample = coalesce(excluded.sample, sample)
"""
# Those of a cloud machine, and of each of its runs.
_FORGET_PINS = "DELETE FROM pins WHERE identity = ?1 OR substr(identity, 1, length(?1) + 1) = ?1 || ':'"


class Recorder:
    """Writes the engine's records and the history. Alerts go to the outbox instead."""

    def __init__(self, writes: WriteBuffer, history: History) -> None:
        self._writes = writes
        self._history = history
        self._samples: dict[str, bytes] = {}

    def record(self, change: records.Change, now: Moment) -> None:
        match change:
            case records.Judged():
                self._judged(change, now)
            case records.WorkloadChanged(each):
                listed = each.listed
                values = listed.lineage, each.source, WORKLOAD.dump(listed), THRESHOLDS.dump(each.thresholds)
                self._writes.set_row("workloads", (listed.id,), *values)
                self._put_state(each)
                if change.is_new and _is_billed(
                    each
                ):  # Even one that is never sampled counts in a crash loop.
                    self._history.describe(each.seen)
            case records.WorkloadEnded(each):
                self._samples.pop(each.listed.id, None)
                self._writes.drop_row("workloads", id=each.listed.id)
                self._writes.drop_row("states", id=each.listed.id)
                self._history.end(each.listed.id, now)
            case records.PreviousRunChanged(lineage, previous):
                if previous:
                    self._writes.set_row("previous_runs", (lineage,), PREVIOUS_RUN.dump(previous))
                else:
                    self._writes.drop_row("previous_runs", lineage=lineage)
                    self._writes.stage(("pins", lineage), _FORGET_PINS, lineage)
            case records.ConditionChanged(condition, key, active):
                if active:
                    self._writes.set_row("conditions", (condition.value, key), ACTIVE_CONDITION.dump(active))
                else:
                    self._writes.drop_row("conditions", condition=condition.value, id=key)
            case records.DetachedRunChanged(source, prefix, run):
                if run:
                    self._writes.set_row("detached_runs", (source, prefix), DETACHED_RUN.dump(run))
                else:
                    self._writes.drop_row("detached_runs", source=source, prefix=prefix)
            case records.QueueObserved(cluster, waiting, seconds):
                self._history.count_queue(cluster, waiting, seconds, now)
            case _:
                assert_never(change)

    def _judged(self, judged: records.Judged, now: Moment) -> None:
        each, state = judged.tracked, judged.tracked.state
        packed = self._samples[each.listed.id] = sample_codec.encode(judged.sample, state.phase.name, now)
        self._put_state(each)
        if _is_billed(each):
            seen = each.seen
            self._history.add(seen, packed, now)
            self._history.count(seen, None if state.idle_gpus is None else judged.waste, judged.seconds, now)

    def _put_state(self, each: Tracked) -> None:
        key, view = each.listed.id, to_json(workload_row(each)).decode()
        values = key, WORKLOAD_STATE.dump(each.state), view, self._samples.get(key)
        self._writes.stage(("states", key), _PUT_STATE, *values)


def _is_billed(each: Tracked) -> bool:
    return each.judged.gpu_count != 0 and each.judged.stage != "queued"
