"""The workloads being watched. Listings and samples come in; saved state and alerts go out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import structlog

from watchdog.daemon import view
from watchdog.daemon.pasts import Pasts
from watchdog.frozen import replace
from watchdog.model import Alert, Barrier, Moment, Sample, Snapshot, Workload
from watchdog.policy import lifetime
from watchdog.policy.judge import as_seen, cards_after, judge
from watchdog.policy.limits import Limits, Rulebook, priced
from watchdog.policy.ownership import Owners
from watchdog.policy.state import State
from watchdog.policy.turn import FINISHED, Hush, Turn, gap
from watchdog.store.history import History
from watchdog.store.records import Records

log = structlog.get_logger()


@dataclass
class Tracked:
    source: str
    listed: Workload
    """As its lane gave it."""
    priced: Workload
    """At the price that its rule gives."""
    workload: Workload
    """As it is judged: without the cards that are another workload's."""
    limits: Limits
    state: State
    finished: bool = False
    """Its detached run has ended."""


class Fleet:
    def __init__(self, records: Records, history: History, on_alert: Callable[[Alert], None]) -> None:
        self._records = records
        self._history = history
        self._on_alert = on_alert
        self._rules = Rulebook()
        self._pasts = Pasts(records)
        self._owners = Owners()
        self._sources: Collection[str] = ()
        self._awaited: set[str] = set()
        self.tracked: dict[str, Tracked] = {}
        self.hushes: dict[str, list[Hush]] = {}
        self.waiting: dict[str, int] = {}
        """For each cluster, the jobs that wait for GPUs."""
        self.failures: Counter[str] = Counter()
        """For each lane, the samples that proved nothing."""

    async def load(self) -> None:
        await self._pasts.load()
        for source, workload, state in await self._records.workloads():
            self.tracked[workload.id] = Tracked(source, workload, workload, workload, self._rules.base, state)

    def configure(self, rules: Rulebook, sources: Collection[str], now: Moment) -> None:
        self._rules, self._sources, self._awaited = rules, sources, set(sources)
        for each in list(self.tracked.values()):
            self._track(each.source, each.listed, each.state)
        self._drop_orphans(now)

    def take_listing(self, source: str, snapshot: Snapshot, now: Moment) -> None:
        listed = {workload.id: workload for workload in snapshot.workloads}
        lineages = {workload.lineage for workload in snapshot.workloads}
        for each in [
            each for each in self.tracked.values() if each.source == source and each.listed.id not in listed
        ]:
            restarted = each.listed.lineage in lineages
            if restarted or not snapshot.hides(each.listed):
                self._depart(each, now, restarted=restarted)
            else:
                self._keep_unlisted(each, now)
        self._tell(self._pasts.take_listing(source, snapshot, self._rules, now))
        for workload in listed.values():
            known = self.tracked.get(workload.id)
            if known is None:
                log.info("found", workload=workload.name, lane=workload.lane, gpus=workload.gpu_count)
                self._track(source, workload, self._pasts.begin(workload, now))
            # Two keys of one team list the same pods, and the first keeps them. A renamed source hands its own on.
            elif (known.source == source and known.listed != workload) or known.source not in self._sources:
                self._track(source, workload, known.state)
            if workload.id in snapshot.samples and self.tracked[workload.id].source == source:
                self.take_sample(workload, snapshot.samples[workload.id], now)
        if source in self._awaited and not snapshot.unseen:
            self._awaited.discard(source)
            self._drop_orphans(now)

    def take_sample(self, workload: Workload, sample: Sample, now: Moment) -> None:
        each = self.tracked.get(workload.id)
        if each is None:
            return  # It left the list while it was being sampled.
        before = each.state
        self._owners.claim(each.priced, cards_after(before, sample))
        each.workload, taken = self._owners.split(workload.id)
        hushes = self.hushes.get(workload.lineage, [])
        if each.finished:
            hushes = [*hushes, FINISHED]
        each.state, alerts = judge(before, each.workload, sample, each.limits, now, taken, hushes)
        self._save(each)
        self._tell(replace(alert, waiting=self.waiting.get(each.source, 0)) for alert in alerts)
        _log_change(each, before)
        self.failures[workload.lane] += workload.stage == "running" and each.state.idle_gpus is None
        if each.workload.gpu_count != 0 and workload.stage != "queued":
            seen = as_seen(each.workload, each.state)
            own = (
                replace(sample, gpus=tuple(gpu for gpu in sample.gpus if gpu.uuid not in taken))
                if taken
                else sample
            )
            self._history.add(seen, own, each.state.phase.name, now)
            self._history.count(
                seen, each.state.idle_gpus, gap(before.last_seen, now, sample.interval).observed, now
            )

    def is_silenced(self, workload: Workload) -> bool:
        snoozed = any(not hush.topic for hush in self.hushes.get(workload.lineage, ()))
        return snoozed or (self._rules.limits_for(workload).ignore and not workload.collective)

    def counts(self) -> dict[str, int]:
        return dict(Counter(each.state.status for each in self.tracked.values()))

    def prune(self, now: Moment) -> None:
        self._pasts.prune({each.listed.lineage for each in self.tracked.values()}, now)

    def _tell(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            self._on_alert(alert)

    def _track(self, source: str, listed: Workload, state: State) -> None:
        limits = self._rules.limits_for(listed)
        self._owners.claim(workload := priced(listed, limits), state.cards)
        each = Tracked(source, listed, workload, self._owners.split(listed.id)[0], limits, state)
        each.finished = listed.id in self.tracked and self.tracked[listed.id].finished
        self.tracked[listed.id] = each
        self._records.put_workload(source, listed, limits)
        self._save(each)

    def _save(self, each: Tracked) -> None:
        self._records.put_state(
            each.listed.id, each.state, view.of_workload(each.workload, each.state, each.limits)
        )

    def _keep_unlisted(self, each: Tracked, now: Moment) -> None:
        if not each.listed.unlisted_since:
            self._track(each.source, replace(each.listed, unlisted_since=now.epoch), each.state)
        if each.listed.sampled_by:
            problem = "its figures come with its listing, which has failed."
            self.take_sample(each.listed, Sample(problem=problem, barrier=Barrier("listing")), now)

    def _drop_orphans(self, now: Moment) -> None:
        """Those of a source that has left the config, once no other source of its lane can turn out to list them."""
        undecided = {source.partition(":")[0] for source in self._awaited}
        for each in list(self.tracked.values()):
            if each.source not in self._sources and each.listed.lane not in undecided:
                log.info("no longer watched", workload=each.listed.name, lane=each.listed.lane)
                turn = Turn(as_seen(each.workload, each.state), each.limits, now)
                lifetime.wind_up(each.state, turn, "off", loop=True)
                self._tell(turn.alerts)
                self._forget(each, now)

    def _depart(self, each: Tracked, now: Moment, *, restarted: bool) -> None:
        workload, past = as_seen(each.workload, each.state), self._pasts.of(each.listed.lineage)
        if workload.stage == "running" or not restarted:
            log.info("restarted" if restarted else "gone", workload=workload.name, lane=workload.lane)
        past, alerts = lifetime.depart(each.state, workload, past, each.limits, now, restarted=restarted)
        self._tell(alerts)
        self._pasts.keep(workload.lineage, past)
        self._forget(each, now)

    def _forget(self, each: Tracked, now: Moment) -> None:
        del self.tracked[each.listed.id]
        self._owners.release(each.listed.id)
        self._records.forget(each.listed.id)
        self._history.end(each.listed.id, now)


def _standing(state: State) -> str:
    """The state without the flicker of single samples: a stray busy one leaves an episode as it is."""
    return "idle" if state.episode and state.status == "busy" else state.status


def _log_change(each: Tracked, before: State) -> None:
    state, name = each.state, each.workload.name
    if _standing(state) != _standing(before) or (state.status == "unknown" and state.reason != before.reason):
        log.info("state changed", workload=name, state=_standing(state), reason=state.reason)
    if state.phase.name != before.phase.name:
        log.info("phase changed", workload=name, phase=state.phase.name)
