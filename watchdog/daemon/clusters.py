"""After each listing of a cluster: leaks, contention, and machines that its scheduler shows to be unwell."""

from collections.abc import Callable

from watchdog import clock
from watchdog.config.load import Config
from watchdog.config.schema import KubernetesTable
from watchdog.daemon.fleet import Fleet, Tracked
from watchdog.daemon.sources import Source
from watchdog.daemon.standings import Found, Standings
from watchdog.frozen import replace
from watchdog.model import Alert, Cluster, Defect, Kind, Snapshot, Waiting, Workload
from watchdog.policy import contention
from watchdog.policy.standing import Condition
from watchdog.policy.state import State
from watchdog.store.ledger import Ledger
from watchdog.text import count, span

_MOST_NAMED = 5
# A machine that has been away for this long has been taken out of the pool.
_ABSENCE_SECONDS = 86400
# Ads are not all refreshed at once, so a double binding has to be seen in two listings.
_TWO_LISTINGS = 1e-3


def _bullets(items: list[str]) -> list[str]:
    more = [f"… and {len(items) - _MOST_NAMED} more"] if len(items) > _MOST_NAMED else []
    return [f"• {item}" for item in items[:_MOST_NAMED]] + more


def _may_be_waste(state: State) -> bool:
    """It was wasting its GPUs when it was last seen, in this run or in the one before."""
    return state.idle_gpus is None and bool(state.episode or (state.loop and state.loop.active))


class Clusters:
    def __init__(
        self, source: Source, config: Config, ledger: Ledger, fleet: Fleet, on_alert: Callable[[Alert], None]
    ) -> None:
        self._source = source
        self._after = config.rules.base.contention_after
        self._fleet = fleet
        self._standings = Standings(source.key, config, ledger, fleet, on_alert)

    async def review(self, snapshot: Snapshot) -> None:
        await self._standings.load()
        cluster, now = snapshot.cluster, clock.now().epoch
        self._fleet.waiting[self._source.key] = len(cluster.waiting) if cluster else 0
        found: Found = dict.fromkeys(self._out_of_sight(snapshot, now))
        if cluster:
            tracked = [each for each in self._fleet.tracked.values() if each.source == self._source.key]
            leaks = self._leaks(tracked, now)
            found |= {f"leak {space}": self._leak(space, old, now) for space, old in leaks.items()}
            found |= {f"{each.what} {each.node}": self._defect(each) for each in cluster.defects}
            leaked = {workload.id for old in leaks.values() for workload in old}
            found |= self._contention(cluster, tracked, leaked, now)
        self._standings.review(found)

    def _out_of_sight(self, snapshot: Snapshot, now: float) -> list[str]:
        """The conditions that this listing cannot show to have ended."""
        if snapshot.cluster is None or snapshot.unseen:
            return list(self._standings.held)
        present = {node.name for node in snapshot.cluster.nodes}
        return [
            key
            for key, each in self._standings.held.items()
            if each.condition.topic == "machine"
            and each.condition.subject.name not in present
            and now - each.last.epoch < _ABSENCE_SECONDS
        ]

    def _subject(self, name: str, key: str, owner: str | None = None, price: float | None = None) -> Workload:
        source = self._source
        identity, place = f"{source.key}/{key}", "" if name == source.name else f"Cluster {source.name}"
        labels = {"cluster": source.name} | ({"namespace": owner} if owner else {})
        return Workload(
            identity, identity, source.lane, name, place, owner=owner, labels=labels, usd_per_hour=price
        )

    def _defect(self, defect: Defect) -> Condition:
        return Condition(
            defect.kind,
            topic="machine",
            subject=self._subject(defect.node, f"{defect.what} {defect.node}"),
            after=_TWO_LISTINGS if defect.kind is Kind.DOUBLE_BOUND else 0,
            headline=defect.headline,
            lines=(defect.advice,),
            over="no longer shows that fault, or has been out of the pool for a day",
        )

    def _leaks(self, tracked: list[Tracked], now: float) -> dict[str, list[Workload]]:
        table = self._source.table
        if not isinstance(table, KubernetesTable):
            return {}
        workloads = (each.workload for each in tracked)
        return dict(contention.leaks(workloads, table.leak_namespaces, now, table.leak_after))

    def _leak(self, namespace: str, old: list[Workload], now: float) -> Condition:
        gpus = sum(place.gpus for workload in old for place in workload.placement)
        price = sum(workload.usd_per_hour or 0 for workload in old)
        pods = [
            f"{w.name}: {count(w.gpu_count or 0, 'GPU')}, {self._fleet.tracked[w.id].state.status}"
            for w in old
        ]
        return Condition(
            Kind.LEAK,
            topic="leak",
            subject=self._subject(namespace, f"leak {namespace}", namespace, price or None),
            after=0,
            headline=f"this namespace still holds {count(gpus, 'GPU')} after {{time}}",
            lines=(*_bullets(pods), "Its clean-up may have been skipped or timed out. Nothing was stopped."),
            over="no longer leaks GPUs",
            age=now - min(w.started or now for w in old),
        )

    def _contention(self, cluster: Cluster, tracked: list[Tracked], leaked: set[str], now: float) -> Found:
        if not self._after:
            return {}
        reasons = {each.workload.id: self._waste(each, leaked) for each in tracked}
        wasters = [each.workload for each in tracked if reasons[each.workload.id]]
        victims, in_the_way = contention.blocked(cluster, wasters, now, self._after)
        if victims:
            holders = [f"{w.name} ({w.owner}) holds {w.gpu_count}, {reasons[w.id]}" for w in in_the_way]
            return {"contention": self._queue(victims, holders, now)}
        # A failed sample does not show that the way is clear.
        unseen = [
            each.workload for each in tracked if not reasons[each.workload.id] and _may_be_waste(each.state)
        ]
        return (
            {"contention": None} if contention.blocked(cluster, wasters + unseen, now, self._after)[0] else {}
        )

    def _waste(self, each: Tracked, leaked: set[str]) -> str | None:
        state = each.state
        if not each.limits.ignore and state.idle_gpus is not None:
            looping = state.loop.total if state.loop and state.loop.active and state.episode else None
            for what, episode in (("in a crash loop", looping), ("idle", state.episode)):
                if episode and (episode.announced or episode.seconds >= self._after):
                    return f"{what} for {span(episode.seconds)}"
        return "leaked" if each.workload.id in leaked else None

    def _queue(self, victims: list[Waiting], holders: list[str], now: float) -> Condition:
        waits = [f"{v.name} ({v.owner}) needs {v.gpus}, for {span(now - (v.since or now))}" for v in victims]
        return Condition(
            Kind.CONTENTION,
            topic="contention",
            subject=replace(self._subject(self._source.name, "contention"), collective=True),
            after=0,
            headline=f"{count(len(victims), 'job')} waiting for GPUs that others hold and do not use",
            lines=("Waiting:", *_bullets(waits), "In the way:", *_bullets(holders)),
            over="has no work waiting on idle GPUs any more",
        )
