"""After each listing of a cluster: leaks, contention, and machines that its scheduler shows to be unwell."""

from collections.abc import Callable, Iterator

from watchdog import clock
from watchdog.config.load import Config
from watchdog.config.schema import KubernetesTable
from watchdog.daemon.fleet import Fleet
from watchdog.daemon.sources import Source
from watchdog.daemon.standings import Standings
from watchdog.model import Alert, Cluster, Kind, Snapshot, Workload
from watchdog.policy import contention
from watchdog.policy.standing import Condition
from watchdog.store.ledger import Ledger
from watchdog.text import count, span

_MOST_NAMED = 5
# A machine that has been away for this long has been taken out of the pool.
_ABSENCE_SECONDS = 86400
# Ads are not all refreshed at once, so a double binding has to be seen in two listings.
_TWO_LISTINGS = 1e-3


def _listed(lines: list[str]) -> list[str]:
    return [f"• {line}" for line in lines[:_MOST_NAMED]] + [f"… and {len(lines) - _MOST_NAMED} more"] * (
        len(lines) > _MOST_NAMED
    )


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
        cluster, now, held = snapshot.cluster, clock.now().epoch, self._standings.held
        self._fleet.waiting[self._source.key] = len(cluster.waiting) if cluster else 0
        if cluster is None:
            self._standings.review(dict.fromkeys(held))
            return
        present = {node.name for node in cluster.nodes}
        found: dict[str, Condition | None] = {
            key: None
            for key, each in held.items()
            if snapshot.unseen
            or (
                each.condition.topic == "machine"
                and each.condition.subject.name not in present
                and now - each.last.epoch < _ABSENCE_SECONDS
            )
        }
        workloads = [
            each.workload for each in self._fleet.tracked.values() if each.source == self._source.key
        ]
        table, leaked = self._source.table, set()
        if isinstance(table, KubernetesTable):
            for namespace, old in contention.leaks(workloads, table.leak_namespaces, now, table.leak_after):
                found[f"leak {namespace}"] = self._leak(namespace, old, now)
                leaked |= {workload.id for workload in old}
        for defect in cluster.defects:
            after = _TWO_LISTINGS * (defect.kind is Kind.DOUBLE_BOUND)
            subject = self._subject(defect.node, f"{defect.what} {defect.node}")
            found[f"{defect.what} {defect.node}"] = Condition(
                defect.kind,
                "machine",
                subject,
                after,
                defect.headline,
                (defect.advice,),
                "no longer shows that fault, or has been out of the pool for a day",
            )
        self._standings.review(found | dict(self._contention(cluster, workloads, leaked, now)))

    def _subject(self, name: str, key: str, owner: str | None = None, price: float | None = None) -> Workload:
        source = self._source
        place = "" if name == source.name else f"Cluster {source.name}"
        labels = {"cluster": source.name} | ({"namespace": owner} if owner else {})
        return Workload(
            f"{source.key}/{key}",
            f"{source.key}/{key}",
            source.lane,
            name,
            place,
            owner=owner,
            labels=labels,
            usd_per_hour=price,
        )

    def _leak(self, namespace: str, old: list[Workload], now: float) -> Condition:
        gpus, price = sum(w.gpu_count or 0 for w in old), sum(w.usd_per_hour or 0 for w in old)
        lines = _listed(
            [
                f"{w.name}: {count(w.gpu_count or 0, 'GPU')}, {self._fleet.tracked[w.id].state.status}"
                for w in old
            ]
        )
        lines.append("Its clean-up may have been skipped or timed out. Nothing was stopped.")
        subject, age = (
            self._subject(namespace, f"leak {namespace}", namespace, price or None),
            now - min(w.started or now for w in old),
        )
        return Condition(
            Kind.LEAK,
            "leak",
            subject,
            0,
            f"this namespace still holds {count(gpus, 'GPU')} after {{time}}",
            tuple(lines),
            "no longer leaks GPUs",
            age=age,
        )

    def _contention(
        self, cluster: Cluster, workloads: list[Workload], leaked: set[str], now: float
    ) -> Iterator[tuple[str, Condition | None]]:
        def waste(workload: Workload) -> str | None:
            tracked = self._fleet.tracked[workload.id]
            episode = (
                None if tracked.limits.ignore or tracked.state.idle_gpus is None else tracked.state.episode
            )
            if episode and (episode.announced or episode.seconds >= self._after):
                return f"idle for {span(episode.seconds)}"
            return "leaked" if workload.id in leaked else None

        victims, wasters = contention.blocked(cluster, list(filter(waste, workloads)), now, self._after)
        if victims and self._after:
            lines = [
                "Waiting:",
                *_listed(
                    [
                        f"{v.name} ({v.owner}) needs {v.gpus}, for {span(now - (v.since or now))}"
                        for v in victims
                    ]
                ),
            ]
            lines += [
                "In the way:",
                *_listed([f"{w.name} ({w.owner}) holds {w.gpu_count}, {waste(w)}" for w in wasters]),
            ]
            headline = f"{count(len(victims), 'job')} waiting for GPUs that others hold and do not use"
            subject = self._subject(self._source.name, "contention")
            yield (
                "contention",
                Condition(
                    Kind.CONTENTION,
                    "contention",
                    subject,
                    0,
                    headline,
                    tuple(lines),
                    "has no work waiting on idle GPUs any more",
                ),
            )
        elif self._after:
            # A failed sample does not show that the way is clear.
            unsure = [
                w
                for w in workloads
                if waste(w)
                or ((state := self._fleet.tracked[w.id].state).episode and state.idle_gpus is None)
            ]
            if contention.blocked(cluster, unsure, now, self._after)[0]:
                yield "contention", None
