"""The workloads being watched. Listings and samples come in; saved state and alerts go out."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import structlog

from watchdog.daemon import view
from watchdog.model import EVERYTHING, Alert, Moment, Sample, Snapshot, Workload
from watchdog.policy import judge as policy
from watchdog.policy.judge import Past, State
from watchdog.policy.limits import Limits, Rulebook, priced
from watchdog.store.records import Records

log = structlog.get_logger()

# A halted machine stays in its provider's list, so this only bounds what is kept of vanished ones.
PAST_SECONDS = 7 * 86400


@dataclass
class Tracked:
    source: str
    listed: Workload
    """As its lane gave it."""
    workload: Workload
    """At the price that its rule gives."""
    limits: Limits
    state: State


class Fleet:
    def __init__(self, records: Records, on_alert: Callable[[Alert, Limits], None]) -> None:
        self._records = records
        self._on_alert = on_alert
        self._rules = Rulebook()
        self._pasts: dict[str, Past] = {}
        self._halted: dict[str, tuple[str, ...]] = {}
        self.tracked: dict[str, Tracked] = {}
        self.failures: Counter[str] = Counter()
        """For each lane, the samples that proved nothing."""

    async def load(self) -> None:
        self._pasts = await self._records.pasts()
        for source, workload, state in await self._records.workloads():
            self.tracked[workload.id] = Tracked(source, workload, workload, self._rules.base, state)

    def configure(self, rules: Rulebook, sources: Collection[str]) -> None:
        self._rules = rules
        for each in list(self.tracked.values()):
            if each.source in sources:
                self._track(each.source, each.listed, each.state)
            else:
                log.info("no longer watched", workload=each.workload.name, lane=each.workload.lane)
                self._forget(each)

    def take_listing(self, source: str, snapshot: Snapshot, now: Moment) -> None:
        listed = {workload.id: workload for workload in snapshot.workloads}
        lineages = {workload.lineage for workload in snapshot.workloads}
        for each in [each for each in self.tracked.values() if each.source == source]:
            restarted = each.workload.lineage in lineages
            hidden = not snapshot.unseen.keys().isdisjoint(
                (EVERYTHING, each.listed.scope, each.listed.lineage)
            )
            if each.workload.id not in listed and (restarted or not hidden):
                self._depart(each, now, restarted=restarted)
        self._halted[source] = snapshot.halted
        for lineage in snapshot.halted:
            if lineage not in self._pasts:
                self._set_past(lineage, Past(now.epoch))
        for workload in listed.values():
            known = self.tracked.get(workload.id)
            if known is None:
                log.info("found", workload=workload.name, lane=workload.lane, gpus=workload.gpu_count)
                self._track(source, workload, policy.begin(self._pasts.get(workload.lineage)))
            # Two keys of one team list the same pods. The first to see one keeps it.
            elif known.source == source and known.listed != workload:
                self._track(source, workload, known.state)

    def take_sample(self, workload: Workload, sample: Sample, now: Moment) -> None:
        each = self.tracked.get(workload.id)
        if each is None:
            return  # It left the list while it was being sampled.
        before = each.state
        each.state, alerts = policy.judge(before, each.workload, sample, each.limits, now)
        self._save(each)
        _log_change(each, before)
        self.failures[workload.lane] += workload.stage == "running" and each.state.last_usable != now
        for alert in alerts:
            self._on_alert(alert, each.limits)

    def counts(self) -> dict[str, int]:
        return dict(Counter(each.state.status for each in self.tracked.values()))

    def prune(self, now: Moment) -> None:
        halted = {lineage for lineages in self._halted.values() for lineage in lineages}
        for lineage, past in list(self._pasts.items()):
            if now.epoch - past.ended > PAST_SECONDS and lineage not in halted:
                self._set_past(lineage, None)

    def _track(self, source: str, workload: Workload, state: State) -> None:
        limits = self._rules.limits_for(workload)
        each = self.tracked[workload.id] = Tracked(source, workload, priced(workload, limits), limits, state)
        self._records.put_workload(source, workload)
        self._save(each)

    def _save(self, each: Tracked) -> None:
        self._records.put_state(
            each.workload.id, each.state, view.of_workload(each.workload, each.state, each.limits)
        )

    def _depart(self, each: Tracked, now: Moment, *, restarted: bool) -> None:
        workload = each.workload
        if workload.stage == "running" or not restarted:
            log.info("restarted" if restarted else "gone", workload=workload.name, lane=workload.lane)
        for alert in policy.depart(each.state, workload, each.limits, now, restarted=restarted):
            self._on_alert(alert, each.limits)
        self._set_past(
            workload.lineage, policy.legacy(self._pasts.get(workload.lineage), each.state, workload, now)
        )
        self._forget(each)

    def _forget(self, each: Tracked) -> None:
        del self.tracked[each.workload.id]
        self._records.forget(each.workload.id)

    def _set_past(self, lineage: str, past: Past | None) -> None:
        if past:
            self._pasts[lineage] = past
        else:
            self._pasts.pop(lineage, None)
        self._records.put_past(lineage, past)


def _standing(state: State) -> str:
    """The state without the flicker of single samples: a stray busy one leaves an episode as it is."""
    return "idle" if state.episode and state.status == "busy" else state.status


def _log_change(each: Tracked, before: State) -> None:
    state, name = each.state, each.workload.name
    if _standing(state) != _standing(before) or (state.status == "unknown" and state.reason != before.reason):
        log.info("state changed", workload=name, state=_standing(state), reason=state.reason)
    if state.phase.name != before.phase.name:
        log.info("phase changed", workload=name, phase=state.phase.name)
