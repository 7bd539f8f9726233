"""Samples workloads in parallel, probing each endpoint once however many share it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import anyio
import structlog
from anyio.lowlevel import checkpoint

from watchdog.errors import WatchdogError
from watchdog.model import Barrier, Endpoint, Sample, Workload
from watchdog.policy.verdict import is_empty
from watchdog.probe import nvidia_smi, reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.batches import Arrivals, Pause, in_batches
from watchdog.probe.counters import Counters
from watchdog.probe.phase_log import read_phases
from watchdog.probe.prometheus import Prometheus
from watchdog.probe.reading import Reading
from watchdog.probe.steps import StepSampler
from watchdog.text import when
from watchdog.transport.pool import Pool
from watchdog.transport.shell import NoAnswer, Reply
from watchdog.transport.stream import Unreachable

log = structlog.get_logger()

# A machine whose cards are all busier than this needs no explaining, and is spared the second call.
QUIET_PERCENT = 50

OnSample = Callable[[Workload, Sample], None]
_ADOPTED = Barrier("adopted")


@dataclass
class _Pending:
    """A workload whose sample is waiting for the readings of its endpoints."""

    workload: Workload
    missing: int
    readings: dict[Endpoint, Reading] = field(default_factory=dict)
    phase: str | None = None


@dataclass
class _EndpointState:
    """What is kept of an endpoint from one probe to the next."""

    in_flight: bool = False
    fields: tuple[str, ...] = nvidia_smi.ALL_FIELDS
    quiet: bool = True
    counters: Counters | None = None
    jobs: tuple[str, ...] = ()
    adopted: bool = False


@dataclass(slots=True)
class _Probe:
    """One sweep's request to one endpoint, for all the workloads that hold cards there."""

    endpoint: Endpoint
    state: _EndpointState
    holders: list[_Pending] = field(default_factory=list)
    is_shared: bool = False
    reply: Reply = field(default_factory=dict)
    failure: Reading | None = None


class Sampler:
    """Takes the GPU samples of workloads: over SSH, in a Slurm job step or from Prometheus."""

    def __init__(self, pool: Pool, interval: float, scrapers: Mapping[str, Prometheus] | None = None) -> None:
        self._pool = pool
        self._scrapers = scrapers or {}
        self._scraping: set[str] = set()
        self.interval = interval
        self._states: dict[Endpoint, _EndpointState] = {}
        self._steps = StepSampler(pool)
        self._next_step: dict[str, float] = {}

    async def sweep(
        self, workloads: Iterable[Workload], on_sample: OnSample, pause: Pause = checkpoint
    ) -> None:
        """Samples the workloads, passing each sample to `on_sample` as soon as it is complete.

        Sweeps can overlap: a host that is still being probed is left out. Where many samples come at once,
        `pause` is awaited between batches of them.
        """
        plan: dict[Endpoint, _Probe] = {}
        stepped, unreachable = [], []
        scraped: dict[str, list[Workload]] = defaultdict(list)
        for workload in workloads:
            if workload.access.sampled_by:
                continue
            if workload.access.prometheus:
                scraped[workload.access.prometheus].append(workload)
            elif not workload.access.shares:
                unreachable.append(workload)
            elif workload.access.launcher:
                stepped.append(workload)
            else:
                self._plan(workload, plan)
        self._states = {endpoint: probe.state for endpoint, probe in plan.items()}
        probes = [probe for probe in plan.values() if probe.holders]
        for probe in probes:
            probe.state.in_flight = True
        self._next_step = {workload.id: self._next_step.get(workload.id, 0) for workload in stepped}
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._ask_all, probes, on_sample, pause)
            for key in (scraped.keys() & self._scrapers.keys()) - self._scraping:
                self._scraping.add(key)
                tasks.start_soon(self._scrape, key, scraped[key], on_sample, pause)
            tasks.start_soon(_hand_on, unreachable, self._obstacle, on_sample, pause)
            for workload in stepped:
                # Round to the nearest sweep.
                if anyio.current_time() + self.interval / 2 >= self._next_step[workload.id]:
                    self._next_step[workload.id] = float("inf")
                    tasks.start_soon(self._step, workload, on_sample)

    def reconfigure(self, interval: float, scrapers: Mapping[str, Prometheus]) -> None:
        """Applies a reloaded config. The caller must have cancelled the sweeps that were in flight."""
        self.interval, self._scrapers, self._scraping = interval, scrapers, set()
        self._next_step = {key: due for key, due in self._next_step.items() if due < float("inf")}
        for each in self._states.values():
            each.in_flight = False

    def _plan(self, workload: Workload, plan: dict[Endpoint, _Probe]) -> None:
        """Adds a workload to the probes of its endpoints, unless one of them is still being probed."""
        own, is_late = [], False
        for endpoint in {share.endpoint: None for share in workload.access.shares}:
            if not (probe := plan.get(endpoint)):
                probe = plan[endpoint] = _Probe(endpoint, self._states.get(endpoint) or _EndpointState())
            own.append(probe)
            is_late |= probe.state.in_flight
        pending = _Pending(workload, len(own))
        for probe in () if is_late else own:
            probe.holders.append(pending)
            probe.is_shared |= workload.shared

    def _obstacle(self, workload: Workload) -> Sample:
        return Sample(
            problem=workload.access.obstacle, barrier=workload.access.barrier, interval=self.interval
        )

    async def _scrape(self, key: str, workloads: list[Workload], on_sample: OnSample, pause: Pause) -> None:
        try:
            scrape = await self._scrapers[key].scrape(self.interval)
            await _hand_on(workloads, lambda each: scrape.sample(each, self.interval), on_sample, pause)
        except Exception:
            log.exception("reading Prometheus crashed")
        finally:
            self._scraping.discard(key)

    async def _step(self, workload: Workload, on_sample: OnSample) -> None:
        interval = max(self.interval, workload.access.sample_every or 0)
        due = anyio.current_time() + interval + self.interval / 2
        try:
            on_sample(workload, await self._steps.sample(workload, interval))
        except Exception:
            log.exception("probe crashed", workload=workload.name)
        finally:
            self._next_step[workload.id] = due

    async def _ask_all(self, probes: list[_Probe], on_sample: OnSample, pause: Pause) -> None:
        answered = Arrivals[_Probe](len(probes))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._take_answers, answered, on_sample, pause)
            async for batch in in_batches(probes, checkpoint):
                for probe in batch:
                    tasks.start_soon(self._ask, probe, answered)

    async def _ask(self, probe: _Probe, answered: Arrivals[_Probe]) -> None:
        try:
            probe.reply = await self._read_gpus(probe)
            logged = [
                each
                for each in probe.holders
                if each.workload.access.phase_log
                and each.workload.access.shares[0].endpoint == probe.endpoint
            ]
            if logged:
                phases = await read_phases(self._pool, probe.endpoint, [each.workload for each in logged])
                for each, phase in zip(logged, phases, strict=True):
                    each.phase = phase
        except Exception as error:
            probe.failure = _failure(probe, error)
        answered.add(probe)

    async def _take_answers(self, answered: Arrivals[_Probe], on_sample: OnSample, pause: Pause) -> None:
        async for batch in answered.batches(pause):
            complete = [pending for probe in batch for pending in _take_answer(probe)]
            async for some in in_batches(complete, pause):
                for pending, sample in [(each, self._sample(each)) for each in some]:
                    on_sample(pending.workload, sample)

    def _sample(self, pending: _Pending) -> Sample:
        try:
            parts = [(share, pending.readings[share.endpoint]) for share in pending.workload.access.shares]
            return sample_of(parts, pending.phase, self.interval)
        except Exception as error:
            log.exception("probe crashed", workload=pending.workload.name)
            return Sample(problem=f"its reading crashed ({type(error).__name__}); the log has the details.")

    async def _read_gpus(self, probe: _Probe) -> Reply:
        state = probe.state
        shares = [
            share
            for each in probe.holders
            for share in each.workload.access.shares
            if share.indexes is not None
        ]
        jobs = tuple(sorted({share.job for share in shares if share.job})) if shares else ()
        if state.adopted and jobs != state.jobs:
            # A login stays in the job that it landed in, and would never see a later one.
            self._pool.disconnect(probe.endpoint)
        state.jobs = jobs
        while True:
            arguments = [
                ",".join(state.fields),
                when(shares, "cards"),
                when(state.quiet, "users" if probe.is_shared else "more"),
                ",".join(jobs),
            ]
            reply = await self._pool.ask(probe.endpoint, "gpus", arguments)
            refused = nvidia_smi.refused_field(reply.get("gpus", ""))
            if refused not in state.fields or refused in nvidia_smi.ESSENTIAL:
                return reply
            state.fields = nvidia_smi.without(state.fields, refused)


def _take_answer(probe: _Probe) -> list[_Pending]:
    """Reads what an endpoint has answered, and returns the workloads that waited for no other."""
    state = probe.state
    try:
        seen = probe.failure or reading.parse(
            probe.reply, state.fields, state.counters, shared=probe.is_shared
        )
    except Exception as error:
        seen = _failure(probe, error)
    state.in_flight, state.counters = False, seen.counters
    state.adopted = bool(seen.job) or seen.barrier == _ADOPTED or (state.adopted and not seen.boot)
    state.quiet = any((gpu.util or 0) <= QUIET_PERCENT or is_empty(gpu) for gpu in seen.table.gpus)
    for pending in probe.holders:
        pending.readings[probe.endpoint] = seen
        pending.missing -= 1
    return [pending for pending in probe.holders if not pending.missing]


def _failure(probe: _Probe, error: Exception) -> Reading:
    match error:
        case NoAnswer():
            return reading.failed(
                f"nvidia-smi gave {error}. Its driver may be stuck, or the host overloaded."
            )
        case Unreachable():
            advice = error.refused and not error.barrier and probe.holders[0].workload.access.refusal_advice
            user = when(probe.endpoint.ssh.user, f" for user {probe.endpoint.ssh.user}")
            return reading.failed(
                f"it refused the SSH key{user}. {advice}" if advice else str(error), error.barrier
            )
        case WatchdogError():
            return reading.failed(str(error))
    log.exception("probe crashed", host=probe.endpoint.name)
    return reading.failed(f"the probe crashed ({type(error).__name__}); the log has the details.")


async def _hand_on(
    workloads: list[Workload], sample: Callable[[Workload], Sample], on_sample: OnSample, pause: Pause
) -> None:
    async for batch in in_batches(workloads, pause):
        for workload in batch:
            on_sample(workload, sample(workload))
