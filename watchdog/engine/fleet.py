"""The workloads being watched: each is tracked, priced, given its own cards, judged and at last let go."""

from collections.abc import Iterable, Mapping

from watchdog.engine.context import Context
from watchdog.engine.previous_runs import PreviousRuns
from watchdog.engine.records import Judged, Records, WorkloadChanged, WorkloadEnded
from watchdog.frozen import replace
from watchdog.model import Barrier, Circumstances, Listing, Moment, Outcome, Sample, Workload
from watchdog.policy import lifetime
from watchdog.policy.judge import as_seen, cards_after, judge, own_part
from watchdog.policy.ownership import Owners
from watchdog.policy.state import PreviousRun, Tracked, WorkloadState
from watchdog.policy.thresholds import priced
from watchdog.policy.timer import Due


class Fleet:
    """Every workload that some listing has shown, until a good listing no longer does."""

    def __init__(self, context: Context, records: Records, *, one_look: bool) -> None:
        self._context = context
        self._one_look = one_look
        self._previous = PreviousRuns(context, records.previous_runs)
        self._owners = Owners()
        self._has_orphans = False
        self.tracked: dict[str, Tracked] = {}
        for source, listed, state in records.workloads:
            self._owners.claim(listed, state.cards)
            self.tracked[listed.id] = Tracked(source, listed, listed, listed, context.rules.base, state)

    @property
    def between_runs(self) -> Mapping[str, PreviousRun]:
        return self._previous.announced

    def configure(self, now: Moment) -> None:
        """Applies new rules and sources to the workloads that are known."""
        for each in list(self.tracked.values()):
            self._track(each.source, each.listed, each.state)
        self._drop_orphans(now)

    def take_listing(self, source: str, listing: Listing, now: Moment) -> None:
        listed = {workload.id for workload in listing.workloads}
        lineages = {workload.lineage for workload in listing.workloads}
        for each in [e for e in self.tracked.values() if e.source == source and e.listed.id not in listed]:
            restarted = each.listed.lineage in lineages
            if restarted or not listing.hides(each.listed.scope, each.listed.lineage):
                self.take_departure(each.listed.id, now, restarted=restarted)
            else:
                self._keep_unlisted(each, now)
        self._previous.take_halted(listing.halted, now)
        self.end_lapsed_crash_loops(now)
        for workload in listing.workloads:
            self.take_workload(source, workload, now)
        own = (key for key in listing.samples if key in listed and self.tracked[key].source == source)
        self.take_samples({key: listing.samples[key] for key in own}, now)
        if self._has_orphans:
            self._drop_orphans(now)

    def take_workload(self, source: str, workload: Workload, now: Moment) -> None:
        known = self.tracked.get(workload.id)
        if known is None:
            self._track(source, workload, self._previous.begin(workload, now), is_new=True)
            return
        # Two keys of one team list the same pods, and the first keeps them. A renamed source hands its own on.
        is_ours = known.source == source or known.source not in self._context.sources
        if is_ours and ((known.source, known.listed) != (source, workload) or known.state.unlisted_since):
            self._track(source, workload, replace(known.state, unlisted_since=None))

    def take_departure(self, workload_id: str, now: Moment, *, restarted: bool) -> None:
        if not (each := self.tracked.get(workload_id)):
            return
        workload, source = as_seen(each.judged, each.state), self._context.sources.get(each.source)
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
            if each := self.tracked.get(key):
                self._owners.claim(each.priced, cards_after(each.state, sample))
        for key, sample in samples.items():
            if not (each := self.tracked.get(key)):
                continue  # It left the list while it was being sampled.
            before, silences = each.state, self._context.silences.get(each.listed.lineage, ())
            each.judged, taken = self._owners.split(each.listed.id)
            each.state, due = judge(
                before, each.judged, sample, each.thresholds, now, taken, silences, one_look=self._one_look
            )
            self._context.output.append(Judged(each, own_part(sample, taken) if taken else sample, before))
            if due:
                self._raise(each, due, now)

    def set_finished(self, each: Tracked, finished: bool) -> None:
        if each.state.finished != finished:
            each.state = replace(each.state, finished=finished)
            self._context.output.append(WorkloadChanged(each))

    def end_lapsed_crash_loops(self, now: Moment) -> None:
        self._previous.end_lapsed_crash_loops(now)

    def prune(self, now: Moment) -> None:
        self._previous.prune({each.listed.lineage for each in self.tracked.values()}, now)

    def _track(self, source: str, listed: Workload, state: WorkloadState, *, is_new: bool = False) -> None:
        thresholds = self._context.rules.thresholds_for(listed)
        self._owners.claim(workload := priced(listed, thresholds), state.cards)
        each = Tracked(source, listed, workload, self._owners.split(listed.id)[0], thresholds, state)
        self.tracked[listed.id] = each
        self._context.output.append(WorkloadChanged(each, is_new))

    def _keep_unlisted(self, each: Tracked, now: Moment) -> None:
        if not each.state.unlisted_since:
            each.state = replace(each.state, unlisted_since=now.epoch)
            self._context.output.append(WorkloadChanged(each))
        if each.listed.access.sampled_by:
            self.take_samples({each.listed.id: Sample(barrier=Barrier("listing"))}, now)

    def _drop_orphans(self, now: Moment) -> None:
        """Lets go of the workloads whose source has left the config, once no other source can still list them."""
        context = self._context
        orphans = [each for each in self.tracked.values() if each.source not in context.sources]
        settled = {lane for lane in {each.listed.lane for each in orphans} if context.is_fully_listed(lane)}
        self._has_orphans = any(each.listed.lane not in settled for each in orphans)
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
            return
        state, listing = each.state, self._context.listings.get(each.source)
        circumstances = Circumstances(
            state.phase.name,
            None if state.remainder else state.evidence,
            len(listing.cluster.waiting) if listing and listing.cluster else 0,
            state.remainder,
            each.listed.access.sampled_by,
            state.unlisted_since,
        )
        subject = as_seen(each.judged, state)
        self._context.output += (alert.alert(subject, now.epoch, circumstances) for alert in due)
