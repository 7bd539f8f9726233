"""The workloads being watched: each is tracked, priced, given its own cards, judged and at last let go."""

from collections.abc import Iterable, Mapping
from typing import Any

from watchdog.engine.context import Context
from watchdog.engine.previous_runs import PreviousRuns
from watchdog.engine.records import Judged, Records, WorkloadChanged, WorkloadEnded
from watchdog.engine.renames import under_old_ids
from watchdog.frozen import replace
from watchdog.model import Barrier, Circumstances, Listing, Moment, Outcome, Sample, Workload
from watchdog.model.facts import Resolved
from watchdog.model.reasons import NotJudged
from watchdog.policy import lifetime
from watchdog.policy.absence import Absence, is_confirmed
from watchdog.policy.holder import holder_of
from watchdog.policy.judge import cards_after, judge, own_part
from watchdog.policy.ownership import Owners
from watchdog.policy.state import PreviousRun, Tracked, WorkloadState, as_seen
from watchdog.policy.thresholds import priced
from watchdog.policy.timer import Due


class Fleet:
    """Every workload that some listing has shown, until good listings no longer do."""

    def __init__(self, context: Context, records: Records, *, one_look: bool) -> None:
        self._context = context
        self._one_look = one_look
        self._previous = PreviousRuns(context, records.previous_runs)
        self._owners = Owners()
        self._orphaned: set[str] = set()
        self.tracked: dict[str, Tracked] = {}
        for source, listed, state in records.workloads:
            self._owners.claim(listed, state.cards)
            self.tracked[listed.id] = Tracked(source, listed, listed, listed, context.rules.base, state)

    @property
    def orphaned_sources(self) -> set[str]:
        """The sources that have left the config, and whose workloads another may still list."""
        return self._orphaned

    @property
    def between_runs(self) -> Mapping[str, PreviousRun]:
        return self._previous.announced

    def configure(self, now: Moment) -> None:
        """Applies new rules and sources to the workloads that are known."""
        for each in list(self.tracked.values()):
            self._track(each.source, each.listed, each.state, now)
        self._drop_orphans(now)

    def take_listing(self, source: str, listing: Listing, now: Moment) -> set[str]:
        """Returns the keys that this source has turned out to have had before."""
        context = self._context
        listing, first_sources = under_old_ids(
            source, listing, self.tracked.values(), context.sources, self._previous.renamed.items()
        )
        context.listings[source] = listing
        if self._take_absences(source, listing, now):
            context.listings[source] = replace(listing, doubted=True)
        self._previous.take_halted(listing.halted, now)
        self.end_lapsed_crash_loops(now)
        before: set[str] = set()
        if self._orphaned:
            before = {self.tracked[each.id].source for each in listing.workloads if each.id in self.tracked}
        for workload in listing.workloads:
            self.take_workload(source, workload, now, first_sources.get(workload.lineage, ""))
        own = (key for key in listing.samples if key in self.tracked and self.tracked[key].source == source)
        self.take_samples({key: listing.samples[key] for key in own}, now)
        if self._orphaned:
            self._drop_orphans(now)
        return before - context.sources.keys()

    def newcomers(self, source: str, listing: Listing) -> list[Workload]:
        fleet, departed = self.tracked.values(), self._previous.renamed.items()
        listing, renamed = under_old_ids(source, listing, fleet, self._context.sources, departed)
        known = {*renamed, *(each.listed.lineage for each in fleet)}
        return [each for each in listing.workloads if each.lineage not in known]

    def take_workload(self, source: str, workload: Workload, now: Moment, first_source: str = "") -> None:
        known = self.tracked.get(workload.id)
        if known is None:
            state = replace(self._previous.begin(workload, now), first_source=first_source)
            self._track(source, workload, state, now, is_new=True)
            return
        # Two keys of one team list the same pods, and the first keeps them. A renamed source hands its own on.
        is_ours, state = known.source == source or known.source not in self._context.sources, known.state
        if is_ours and (
            (known.source, known.listed) != (source, workload) or state.unlisted_since or state.absence
        ):
            state = replace(state, unlisted_since=None, absence=None, first_source=first_source)
            self._track(source, workload, state, now)

    def take_departure(self, workload_id: str, now: Moment, *, restarted: bool) -> None:
        if not (each := self.tracked.get(workload_id)):
            return
        workload, source = each.seen, self._context.sources.get(each.source)
        if restarted:
            outcome = Outcome.RESTARTED if workload.stage == "running" else Outcome.BOOTED
        else:
            outcome = Outcome.REMOVED if source and source.from_config else Outcome.ENDED
        previous, due = lifetime.end(each.state, workload, self._previous.of(workload.lineage), outcome, now)
        if previous:
            self._previous.keep(workload.lineage, replace(previous, source=each.source, scope=workload.scope))
        self._forget(each, outcome, due, now)

    def take_samples(self, samples: Mapping[str, Sample], now: Moment) -> None:
        # All claim their cards before any is judged, or the first would be given those of the others.
        for key, sample in samples.items():
            if (each := self.tracked.get(key)) and not each.state.absence:
                self._owners.claim(each.priced, cards_after(each.state, sample))
        for key, sample in samples.items():
            if not (each := self.tracked.get(key)):
                continue  # It left the list while it was being sampled.
            if absence := each.state.absence:
                if absence.answers != bool(sample.gpus):
                    self._set_state(each, absence=replace(absence, answers=bool(sample.gpus)))
                continue
            before, silences = each.state, self._context.silences.get(each.listed.lineage, ())
            each.judged, taken = self._owners.split(each.listed.id)
            each.state, due = judge(
                before, each.judged, sample, each.thresholds, now, taken, silences, one_look=self._one_look
            )
            self._context.output.append(
                Judged(each, own_part(sample, taken) if taken else sample, before, now)
            )
            if due:
                self._raise(each, due, now)
            recounted = each.listed.gpu_count is None and len(each.state.cards) != len(before.cards)
            if recounted and self._context.rules.counts_gpus:
                self._track(each.source, each.listed, each.state, now)

    def set_finished(self, each: Tracked, finished: bool) -> None:
        if each.state.finished != finished:
            self._set_state(each, finished=finished)

    def end_lapsed_crash_loops(self, now: Moment) -> None:
        self._previous.end_lapsed_crash_loops(now)

    def prune(self, now: Moment) -> None:
        self._previous.prune({each.listed.lineage for each in self.tracked.values()}, now)

    def hand_out_all(self) -> None:
        self._context.output += map(WorkloadChanged, self.tracked.values())
        self._previous.hand_out_all()

    def _track(
        self, source: str, listed: Workload, state: WorkloadState, now: Moment, *, is_new: bool = False
    ) -> None:
        thresholds = self._context.rules.thresholds_for(as_seen(listed, state))
        self._owners.claim(workload := priced(listed, thresholds), state.cards)
        each = Tracked(source, listed, workload, self._owners.split(listed.id)[0], thresholds, state)
        self.tracked[listed.id] = each
        if thresholds.ignore and (due := lifetime.resolve(state.timers, Outcome.REMOVED, now)):
            self._raise(each, due, now)
            each.state = replace(state, timers={key: timer.reopened() for key, timer in state.timers.items()})
        self._context.output.append(WorkloadChanged(each, is_new))

    def _set_state(self, each: Tracked, **changes: Any) -> None:
        each.state = replace(each.state, **changes)
        self._context.output.append(WorkloadChanged(each))

    def _take_absences(self, key: str, listing: Listing, now: Moment) -> bool:
        """Takes the workloads that a listing lacks. Returns whether it is empty, and that is not believed yet."""
        listed = {workload.id for workload in listing.workloads}
        missing = [each for id_, each in self.tracked.items() if id_ not in listed and each.source == key]
        if not missing:
            return False
        lineages = {workload.lineage for workload in listing.workloads}
        stopped = {*listing.halted, *(machine.workload.lineage for machine in listing.machines)}
        source, is_empty = self._context.sources[key], not lineages and not stopped
        lane = [each.state.absence for each in missing if each.state.absence and is_empty]
        blind_after = (
            self._context.rules.base.blind_after if source.blind_after is None else source.blind_after
        )
        for each in missing:
            lineage, state = each.listed.lineage, each.state
            if lineage in lineages:
                self.take_departure(each.listed.id, now, restarted=True)
            elif listing.hides(each.listed.scope, lineage):
                self._keep_unlisted(each, now)
            elif source.from_config or lineage in stopped:
                self.take_departure(each.listed.id, now, restarted=False)
            elif not state.absence:
                unknown = {"status": "unknown", "reason": NotJudged("absent"), "idle_gpus": None}
                absence = Absence(now, answers=bool(state.gpu_util) and not each.listed.access.sampled_by)
                self._set_state(each, absence=absence, unlisted_since=None, **unknown)
            elif is_confirmed(state.absence, state.comebacks, lane, blind_after, now):
                self.take_departure(each.listed.id, now, restarted=False)
        return is_empty and any(each.state.absence and each.listed.id in self.tracked for each in missing)

    def _keep_unlisted(self, each: Tracked, now: Moment) -> None:
        if not each.state.unlisted_since:
            self._set_state(each, unlisted_since=now.epoch, absence=None)
        if each.listed.access.sampled_by:
            self.take_samples({each.listed.id: Sample(barrier=Barrier("listing"))}, now)

    def _drop_orphans(self, now: Moment) -> None:
        """Lets go of the workloads whose source has left the config, once no other source can still list them."""
        context = self._context
        orphans = [each for each in self.tracked.values() if each.source not in context.sources]
        settled = {lane for lane in {each.listed.lane for each in orphans} if context.is_fully_listed(lane)}
        self._orphaned = {each.source for each in orphans if each.listed.lane not in settled}
        for each in orphans:
            if each.listed.lane in settled:
                due = lifetime.resolve(each.state.timers, Outcome.TURNED_OFF, now)
                self._forget(each, Outcome.TURNED_OFF, due, now)

    def _forget(self, each: Tracked, outcome: Outcome, due: Iterable[Due], now: Moment) -> None:
        self._raise(each, due, now)
        del self.tracked[each.listed.id]
        self._owners.release(each.listed.id)
        self._context.output.append(WorkloadEnded(each, outcome))

    def _raise(self, each: Tracked, due: Iterable[Due], now: Moment) -> None:
        if each.thresholds.ignore:
            due = [alert for alert in due if isinstance(alert.facts, Resolved)]
        state, listing = each.state, self._context.listings.get(each.source)
        circumstances = Circumstances(
            state.phase.name,
            None if state.remainder else state.evidence,
            len(listing.cluster.waiting) if listing and listing.cluster else 0,
            state.remainder,
            each.listed.access.sampled_by,
            state.unlisted_since,
            state.earlier.seconds,
            state.earlier.usd,
        )
        subject = each.seen
        for alert in due:
            whose = subject
            if subject.shared:
                holder, holders = holder_of(alert.facts, each.state.holders)
                each.state = replace(each.state, holders=holders)
                whose = replace(subject, owner=holder or subject.owner)
            self._context.output.append(alert.alert(whose, now.epoch, circumstances))
