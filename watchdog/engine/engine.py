"""The one object that the daemon, `scan`, `doctor`, `replay` and `explain` all drive, so that they cannot disagree."""

from collections.abc import Mapping
from typing import assert_never

from watchdog.engine import events
from watchdog.engine.conditions import Conditions
from watchdog.engine.context import Context
from watchdog.engine.detached_runs import DetachedRuns
from watchdog.engine.families import Families
from watchdog.engine.fleet import Fleet
from watchdog.engine.freshness import Freshness
from watchdog.engine.machines import Machines
from watchdog.engine.records import Output, QueueObserved, Records
from watchdog.model import Alert, Condition, Listing, Machine, Moment, Subject, Tier, Workload
from watchdog.model.alert import EpisodeKey
from watchdog.model.facts import Facts, RecordsSetAside, StateSetAside
from watchdog.model.subject import WATCHDOG
from watchdog.policy.checks import blind_spot, contention, leak, node_defect, state_unsaved, unreadable_jobs
from watchdog.policy.gaps import gap
from watchdog.policy.run_verdict import RunQuery
from watchdog.policy.state import Tracked
from watchdog.policy.timer import DoesNotHold


class Engine:
    """Owns every subject: workloads, sources, clusters, detached runs and the watchdog itself.

    `handle` is the only way to change it. Its other members only read.
    """

    def __init__(self, records: Records | None = None, *, one_look: bool = False) -> None:
        """With `one_look`, each workload gets a single sample, and its status says what that alone shows."""
        records = records or Records()
        self._context = context = Context()
        self._fleet = Fleet(context, records, one_look=one_look)
        self._conditions = Conditions(context, records.conditions)
        self._runs = DetachedRuns(context, self._conditions, records.detached_runs)
        self._machines = Machines(context, self._fleet, self._conditions, self._runs)
        self._families = Families(context, self._conditions)
        self._freshness = Freshness(context, records.last_tick)
        self._surveyed: dict[str, Moment] = {}

    def handle(self, event: events.Event, now: Moment) -> list[Output]:
        """Returns the alerts that an event raises and the records that it changes, to be saved together."""
        match event:
            case events.Sampled():
                self._freshness.note_samples(event.samples, now)
                self._fleet.take_samples(event.samples, now)
            case events.Listed(source, listing):
                self._take_listing(source, listing, now)
            case events.Tick():
                self._tick(now)
            case events.Silenced(silences):
                self._context.silences = silences
            case events.Configured():
                self._configure(event, now)
            case events.Appeared(source, workload):
                self._fleet.take_workload(source, workload, now)
            case events.Departed(workload_id, restarted):
                self._fleet.take_departure(workload_id, now, restarted=restarted)
                self._families.take_endings(now)
            case events.RunsNamed(source, files):
                self._runs.take_listing(source, files, now)
            case events.RunRead():
                self._runs.take_files(event, now)
            case events.MachinesRead(source, stopping):
                self._machines.review(source, stopping, now)
            case events.QuotasRead():
                self._machines.review_quotas(event, now)
            case events.StoreChecked(error, interval):
                answer = state_unsaved.check(error, interval)
                self._conditions.review(Condition.STATE_UNSAVED, {WATCHDOG.id: answer}, now, interval)
            case events.Announced(facts):
                self._announce(facts, now)
            case events.StoreReplaced():
                for part in (self._fleet, self._conditions, self._runs):
                    part.hand_out_all()
            case events.Pruned():
                self._fleet.prune(now)
                self._conditions.prune(now)
            case _:
                assert_never(event)
        self._families.end_lapsed(now)
        # If an event raises, what it had put out by then is handed out with the next.
        output, self._context.output = self._context.output, []
        return output

    @property
    def workloads(self) -> Mapping[str, Tracked]:
        """The fleet, by id."""
        return self._fleet.tracked

    @property
    def listings(self) -> Mapping[str, Listing]:
        """The latest listing of each source that has been tried since the settings came."""
        return self._context.listings

    def open_episodes(self) -> set[EpisodeKey]:
        """The episodes that have been announced and have not ended."""
        timers = [
            *(
                (each.listed.lineage, c, timer)
                for each in self.workloads.values()
                for c, timer in each.state.timers.items()
                if timer.announced
            ),
            *(
                (each.subject.lineage, c, each.timer)
                for c in Condition
                for each in self._conditions.of(c).values()
            ),
            *(
                (key, Condition.CRASH_LOOP, run.crash_loop_timer)
                for key, run in self._fleet.between_runs.items()
            ),
        ]
        return {
            EpisodeKey(lineage, c, timer.since) for lineage, c, timer in timers if timer and timer.announced
        }

    def newcomers(self, source: str, listing: Listing) -> list[Workload]:
        """The machines and jobs of a listing that are new under any name of its source."""
        return self._fleet.newcomers(source, listing)

    def is_silenced(self, subject: Subject) -> bool:
        """Whether a subject is snoozed or ignored now, which it may not have been when its alert was raised."""
        snoozed = self._context.is_snoozed(subject.lineage)
        return snoozed or (self._context.rules.thresholds_for(subject).ignore and not subject.is_collective)

    def runs_to_read(self, source: str) -> list[RunQuery]:
        """The detached runs whose result is not known yet."""
        return self._runs.unsettled(source)

    def stopping_machines(self, source: str) -> list[Machine]:
        """The VMs that may be stuck, whose alerts would need their size."""
        return self._machines.stopping(source)

    def wasteful_machines(self, source: str) -> list[Machine]:
        """The VMs that have been reported as idle, lingering or stuck, whose quotas matter."""
        return [machine for machine, _ in self._machines.wasteful(source)]

    def _configure(self, event: events.Configured, now: Moment) -> None:
        context = self._context
        context.rules, context.sources = event.rules, {source.key: source for source in event.sources}
        context.sample_every, context.discover_every = event.sample_every, event.discover_every
        context.listings, self._surveyed = {}, {}
        self._freshness.start(now)
        self._fleet.configure(now)
        self._families.configure(now)
        self._conditions.drop_orphans(self._fleet.orphaned_sources, now)

    def _tick(self, now: Moment) -> None:
        self._fleet.end_lapsed_crash_loops(now)
        if not self._context.sources:
            return  # A recording has ticks only now and then.
        if unwatched := self._freshness.gap(now):
            self._announce(unwatched, now)
        self._fleet.take_samples(self._freshness.overdue(self._fleet.tracked, now), now)
        self._review_blind_spots(now)

    def _announce(self, facts: Facts, now: Moment) -> None:
        tier = Tier.LOUD if isinstance(facts, StateSetAside | RecordsSetAside) else Tier.QUIET
        self._context.output.append(Alert(now.epoch, WATCHDOG, facts, tier, since=now.epoch))

    def _take_listing(self, source: str, listing: Listing, now: Moment) -> None:
        orphaned = self._fleet.orphaned_sources
        self._freshness.note_samples(listing.samples, now)
        for old in self._fleet.take_listing(source, listing, now):
            self._conditions.hand_over(old, source)
        self._families.take_endings(now)
        if orphaned:
            self._conditions.drop_orphans(self._fleet.orphaned_sources, now)
        listing = self._context.listings[source]
        if listing.errors:
            self._review_blind_spots(now)
        if listing.cluster:
            self._review_cluster(source, listing, now)

    def _review_blind_spots(self, now: Moment) -> None:
        context, fleet, conditions = self._context, self._fleet.tracked.values(), self._conditions
        active = conditions.of(Condition.BLIND_SPOT)
        found = blind_spot.check(fleet, context.sources, context.listings, active, context.rules.base, now)
        conditions.review(Condition.BLIND_SPOT, found, now, context.sample_every)
        found = unreadable_jobs.check(fleet, context.sources, conditions.of(Condition.UNREADABLE_JOBS), now)
        conditions.review(
            Condition.UNREADABLE_JOBS, found, now, context.sample_every, absent=DoesNotHold(None)
        )

    def _review_cluster(self, key: str, listing: Listing, now: Moment) -> None:
        context, cluster = self._context, listing.cluster
        assert cluster
        source, rules = context.sources[key], context.rules
        seconds = gap(self._surveyed.get(key), now, context.discover_every).observed
        self._surveyed[key] = now
        context.output.append(QueueObserved(source.name, cluster.waiting, seconds))
        fleet = [each for each in self._fleet.tracked.values() if each.source == key]
        leaked = leak.find(cluster, fleet, now)
        leaked_ids = {each.judged.id for old in leaked.values() for each in old}
        defects = self._conditions.of(Condition.NODE_DEFECT, key)
        for condition, found in (
            (Condition.LEAK, leak.check(source, leaked, rules, now)),
            (Condition.NODE_DEFECT, node_defect.check(source, cluster, defects, rules, now)),
            (Condition.CONTENTION, contention.check(source, cluster, fleet, leaked_ids, rules, now)),
        ):
            self._conditions.review_listing(condition, found, key, now, complete=listing.is_whole)
