"""Samples workloads in parallel, probing each endpoint once however many share it."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

import anyio
import structlog
from anyio.lowlevel import checkpoint

from watchdog.errors import WatchdogError
from watchdog.model import Barrier, Endpoint, Sample, Workload
from watchdog.policy.verdict import is_empty
from watchdog.probe import nvidia_smi, reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.counters import Counters
from watchdog.probe.phase_log import read_phases
from watchdog.probe.prometheus import Prometheus
from watchdog.probe.reading import Reading
from watchdog.probe.steps import StepSampler
from watchdog.text import when
from watchdog.transport.pool import Pool
from watchdog.transport.shell import NoAnswer
from watchdog.transport.stream import Unreachable

log = structlog.get_logger()

# A machine whose cards are all busier than this needs no explaining, and is spared the second call.
QUIET_PERCENT = 50

OnSample = Callable[[Workload, Sample], None]
Pause = Callable[[], Awaitable[None]]
# Judging and staging this many takes some 30 ms.
_BATCH = 50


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
        plan: dict[Endpoint, list[_Pending]] = defaultdict(list)
        states: dict[Endpoint, _EndpointState] = {}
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
                own = {
                    s.endpoint: states.get(s.endpoint) or self._states.get(s.endpoint) or _EndpointState()
                    for s in workload.access.shares
                }
                states.update(own)
                if not any(each.in_flight for each in own.values()):
                    pending = _Pending(workload, len(own))
                    for endpoint in own:
                        plan[endpoint].append(pending)
        self._states = states
        self._next_step = {workload.id: self._next_step.get(workload.id, 0) for workload in stepped}
        async with anyio.create_task_group() as tasks:
            for endpoint, holders in plan.items():
                states[endpoint].in_flight = True
                tasks.start_soon(self._probe, endpoint, states[endpoint], holders, on_sample)
            for key in (scraped.keys() & self._scrapers.keys()) - self._scraping:
                self._scraping.add(key)
                tasks.start_soon(self._scrape, key, scraped[key], on_sample, pause)
            tasks.start_soon(_in_batches, unreachable, self._obstacle, on_sample, pause)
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

    def _obstacle(self, workload: Workload) -> Sample:
        return Sample(
            problem=workload.access.obstacle, barrier=workload.access.barrier, interval=self.interval
        )

    async def _scrape(self, key: str, workloads: list[Workload], on_sample: OnSample, pause: Pause) -> None:
        try:
            scrape = await self._scrapers[key].scrape(self.interval)
            await _in_batches(workloads, lambda each: scrape.sample(each, self.interval), on_sample, pause)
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

    async def _probe(
        self, endpoint: Endpoint, state: _EndpointState, holders: list[_Pending], on_sample: OnSample
    ) -> None:
        try:
            seen = await self._read_gpus(endpoint, state, holders)
            logged = [
                each
                for each in holders
                if each.workload.access.phase_log and each.workload.access.shares[0].endpoint == endpoint
            ]
            if logged:
                phases = await read_phases(self._pool, endpoint, [each.workload for each in logged])
                for each, phase in zip(logged, phases, strict=True):
                    each.phase = phase
        except NoAnswer as error:
            seen = reading.failed(
                f"nvidia-smi gave {error}. Its driver may be stuck, or the host overloaded."
            )
        except Unreachable as error:
            advice = error.refused and not error.barrier and holders[0].workload.access.refusal_advice
            user = when(endpoint.ssh.user, f" for user {endpoint.ssh.user}")
            seen = reading.failed(
                f"it refused the SSH key{user}. {advice}" if advice else str(error), error.barrier
            )
        except WatchdogError as error:
            seen = reading.failed(str(error))
        except Exception as error:
            log.exception("probe crashed", host=endpoint.name)
            seen = reading.failed(f"the probe crashed ({type(error).__name__}); the log has the details.")
        finally:
            state.in_flight = False
        state.counters = seen.counters
        state.adopted = (
            bool(seen.job) or seen.barrier == Barrier("adopted") or (state.adopted and not seen.boot)
        )
        state.quiet = any((gpu.util or 0) <= QUIET_PERCENT or is_empty(gpu) for gpu in seen.table.gpus)
        for pending in holders:
            pending.readings[endpoint] = seen
            pending.missing -= 1
            if not pending.missing:
                on_sample(pending.workload, self._sample(pending))

    def _sample(self, pending: _Pending) -> Sample:
        try:
            parts = [(share, pending.readings[share.endpoint]) for share in pending.workload.access.shares]
            return sample_of(parts, pending.phase, self.interval)
        except Exception as error:
            log.exception("probe crashed", workload=pending.workload.name)
            return Sample(problem=f"its reading crashed ({type(error).__name__}); the log has the details.")

    async def _read_gpus(self, endpoint: Endpoint, state: _EndpointState, holders: list[_Pending]) -> Reading:
        shares = [
            share for each in holders for share in each.workload.access.shares if share.indexes is not None
        ]
        jobs = tuple(sorted({share.job for share in shares if share.job}))
        if state.adopted and jobs != state.jobs:
            # A login stays in the job that it landed in, and would never see a later one.
            self._pool.disconnect(endpoint)
        state.jobs, is_shared = jobs, any(each.workload.shared for each in holders)
        while True:
            arguments = [
                ",".join(state.fields),
                when(shares, "cards"),
                when(state.quiet, "users" if is_shared else "more"),
                ",".join(jobs),
            ]
            reply = await self._pool.ask(endpoint, "gpus", arguments)
            refused = nvidia_smi.refused_field(reply.get("gpus", ""))
            if refused not in state.fields or refused in nvidia_smi.ESSENTIAL:
                return reading.parse(reply, state.fields, state.counters, shared=is_shared)
            state.fields = nvidia_smi.without(state.fields, refused)


async def _in_batches(
    workloads: list[Workload], sample: Callable[[Workload], Sample], on_sample: OnSample, pause: Pause
) -> None:
    for number, workload in enumerate(workloads, 1):
        on_sample(workload, sample(workload))
        if number % _BATCH == 0:
            await pause()
