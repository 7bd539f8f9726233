"""VMs that should have gone, and the quota that they and idle ones hold."""

import contextlib
from collections.abc import Callable

from watchdog import clock
from watchdog.config.load import Config
from watchdog.daemon.detached import DetachedRuns
from watchdog.daemon.fleet import Fleet
from watchdog.daemon.sources import Project
from watchdog.daemon.standings import Found, Standings
from watchdog.errors import WatchdogError
from watchdog.model import Alert, Kind, Machine, Snapshot, Workload
from watchdog.notify import phrases
from watchdog.policy import quota
from watchdog.policy.detached import FINISHED_PHASES
from watchdog.policy.limits import priced
from watchdog.policy.standing import Condition
from watchdog.store.ledger import Ledger
from watchdog.text import when

_MOST_NAMED = 8
_QUOTA = "quota "


class Leftovers:
    def __init__(
        self,
        project: Project,
        config: Config,
        ledger: Ledger,
        fleet: Fleet,
        on_alert: Callable[[Alert], None],
    ) -> None:
        self._project = project
        self._rules = config.rules
        self._fleet = fleet
        self._runs = DetachedRuns(project, config.rules, ledger, on_alert)
        self._standings = Standings(f"gcp:{project.table.project}", config, ledger, fleet, on_alert)

    async def review(self, snapshot: Snapshot) -> None:
        await self._standings.load()
        ended = await self._runs.review(snapshot)
        found: Found = {
            key: None for key, each in self._standings.held.items() if snapshot.hides(each.condition.subject)
        }
        for machine in snapshot.machines:
            found |= self._lingering(machine, ended.get(machine.workload.id))
        stopping = [m for m in snapshot.machines if m.presence == "stopping"]
        for machine in await self._project.limits.sized(
            m for m in stopping if m.workload.gpu_count or m.run_prefix
        ):
            found |= self._stuck(machine)
        self._standings.review(found | await self._exhausted(snapshot))

    def _lingering(self, machine: Machine, ended: float | None) -> Found:
        workload, tracked = machine.workload, self._fleet.tracked.get(machine.workload.id)
        phase = (tracked.state.phase.name or "").lower() if tracked else ""
        finished = machine.presence == "running" and (ended or phase in FINISHED_PHASES)
        after = self._rules.limits_for(workload).linger_after if finished else 0
        if tracked:
            tracked.finished = bool(after)
        # A phase is only text, and busy GPUs outrank it.
        if not after or not (ended or (tracked and tracked.state.episode)):
            return {}
        what = "its run ended" if ended else f"its phase became {phase}"
        if tracked and tracked.state.status in ("busy", "partial"):
            advice = "Its GPUs are working, so someone may be using it."
        else:
            advice = "It should have removed itself: see whether it is being kept on purpose."
        unpriced = priced(workload, self._rules.limits_for(workload)).usd_per_hour is None
        condition = Condition(
            Kind.RUN_LINGERING,
            topic="linger",
            subject=workload,
            after=after,
            headline=f"still running {{time}} after {what}",
            lines=(when(unpriced, "Its price is not known. ") + f"{advice} Nothing was stopped.",),
            over="no longer lingers",
            loud=True,
            age=max(0, clock.now().epoch - ended) if ended else None,
        )
        certain = ended or (tracked and tracked.state.status == "idle")
        return {f"linger {workload.id}": condition if certain else None}

    def _stuck(self, machine: Machine) -> Found:
        workload = machine.workload
        after = self._rules.limits_for(workload).linger_after
        gpus = f"{phrases.held(workload)} and " if workload.gpu_count else ""
        held = f"{gpus}{machine.cpus or 'its'} vCPUs"
        condition = Condition(
            Kind.STUCK_STOPPING,
            topic="stuck",
            subject=workload,
            after=after,
            headline="stuck in STOPPING for {time}",
            lines=(f"It still holds {held} of the project's quota, which can block the next launch.",),
            over="is no longer stuck",
        )
        return {f"stuck {workload.lineage}": condition} if after else {}

    def _waste(self, machine: Machine) -> str | None:
        tracked = self._fleet.tracked.get(machine.workload.id)
        if self._standings.is_told(f"linger {machine.workload.id}"):
            return "lingering"
        if self._standings.is_told(f"stuck {machine.workload.lineage}"):
            return "stuck stopping"
        return "idle" if tracked and tracked.state.episode and tracked.state.episode.announced else None

    async def _exhausted(self, snapshot: Snapshot) -> Found:
        unknown: Found = {key: None for key in self._standings.held if key.startswith(_QUOTA)}
        wasteful = [machine for machine in snapshot.machines if self._waste(machine)]
        if not wasteful:
            return unknown if snapshot.unseen else {}
        with contextlib.suppress(WatchdogError):
            quotas, name = await self._project.limits.quotas(), self._project.table.project
            sized = await self._project.limits.sized(wasteful)
            held, whole = quota.holders(sized, quotas), not snapshot.unseen and all(m.cpus for m in sized)
            found = {
                f"{_QUOTA}{each.scope} {each.metric}": (each, holders)
                for each, holders in held.items()
                if holders
            }
            return ({} if whole else unknown) | {
                key: self._quota_condition(name, key, each, holders) if each.full else None
                for key, (each, holders) in found.items()
                if each.full or each.limit is None
            }
        return unknown

    def _quota_condition(
        self, project: str, key: str, full: quota.Quota, holders: list[tuple[Machine, float]]
    ) -> Condition:
        where = "" if full.scope == quota.GLOBAL else f" in {full.scope}"
        lines = [f"{sum(amount for _, amount in holders):g} of its {full.limit:g} are going to waste:"]
        lines += (f"• {m.workload.name}: {amount:g}, {self._waste(m)}" for m, amount in holders[:_MOST_NAMED])
        subject = Workload(f"{project} {key}", f"{project} {key}", "gcp", project, collective=True)
        return Condition(
            Kind.QUOTA,
            topic="quota",
            subject=subject,
            after=0,
            headline=f"the quota {full.metric}{where} is full",
            lines=tuple(lines),
            over=f"has no waste in a full {full.metric}{where} any more",
        )
