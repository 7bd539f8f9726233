"""What is remembered of machines and jobs between their runs."""

from collections.abc import Collection

from watchdog.frozen import replace
from watchdog.model import Alert, Moment, Snapshot, Workload
from watchdog.policy import lifetime
from watchdog.policy.limits import Rulebook
from watchdog.policy.state import Past, State
from watchdog.store.records import Records

# A halted machine stays in its provider's list, so this only bounds what is kept of vanished ones.
KEEP_SECONDS = 7 * 86400


class Pasts:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._pasts: dict[str, Past] = {}
        self._halted: dict[str, tuple[str, ...]] = {}

    async def load(self) -> None:
        self._pasts = await self._records.pasts()

    def of(self, lineage: str) -> Past | None:
        return self._pasts.get(lineage)

    def keep(self, lineage: str, past: Past | None) -> None:
        if past:
            self._pasts[lineage] = past
        else:
            self._pasts.pop(lineage, None)
        self._records.put_past(lineage, past)

    def begin(self, workload: Workload, now: Moment) -> State:
        past = self.of(workload.lineage)
        state = lifetime.begin(past, workload, now)
        if past and past.workload and state.loop and state.loop.runs > 1:
            self.keep(
                workload.lineage, replace(past, workload=None)
            )  # The new run carries the crash loop on.
        return state

    def take_listing(self, source: str, snapshot: Snapshot, rules: Rulebook, now: Moment) -> list[Alert]:
        self._halted[source] = snapshot.halted
        for lineage in set(snapshot.halted) - self._pasts.keys():
            self.keep(lineage, Past(now.epoch))
        alerts = []
        for lineage, past in [
            each for each in self._pasts.items() if each[1].workload and not snapshot.unseen
        ]:
            assert past.workload
            after, said = lifetime.expire(past, rules.limits_for(past.workload), now)
            if after is not past:
                self.keep(lineage, after)
                alerts += said
        return alerts

    def prune(self, running: Collection[str], now: Moment) -> None:
        kept = {*running, *(lineage for lineages in self._halted.values() for lineage in lineages)}
        for lineage, past in list(self._pasts.items()):
            if now.epoch - past.ended > KEEP_SECONDS and lineage not in kept:
                self.keep(lineage, None)
                self._records.forget_pins(lineage)
