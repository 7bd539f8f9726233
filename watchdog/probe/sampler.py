"""Samples workloads in parallel, probing each endpoint once however many share it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import anyio
import structlog

from watchdog.errors import WatchdogError
from watchdog.model import Endpoint, Sample, Workload
from watchdog.probe import nvidia_smi, reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.reading import Reading
from watchdog.transport.pool import Pool
from watchdog.transport.shell import NoAnswer, can_send

log = structlog.get_logger()

# The tail of a log takes milliseconds unless its file server is down, and the GPU reading waits for it.
PHASE_SECONDS = 5

OnSample = Callable[[Workload, Sample], None]


@dataclass
class _Pending:
    """A workload, waiting for its endpoints."""

    workload: Workload
    missing: int
    readings: dict[Endpoint, Reading] = field(default_factory=dict)
    phase: str | None = None


class Sampler:
    def __init__(self, pool: Pool, interval: float) -> None:
        self._pool = pool
        self._interval = interval
        self._in_flight: set[Endpoint] = set()
        self._fields: dict[Endpoint, tuple[str, ...]] = {}

    async def sweep(self, workloads: Iterable[Workload], on_sample: OnSample) -> None:
        """Hands each sample over as soon as it is whole. Sweeps can overlap: a slow host is left out."""
        plan: dict[Endpoint, list[_Pending]] = defaultdict(list)
        for workload in workloads:
            endpoints = {share.endpoint for share in workload.shares}
            if not endpoints:
                on_sample(workload, Sample(problem=workload.obstacle, interval=self._interval))
            elif self._in_flight.isdisjoint(endpoints):
                pending = _Pending(workload, len(endpoints))
                for endpoint in endpoints:
                    plan[endpoint].append(pending)
        self._fields = {e: fields for e, fields in self._fields.items() if e in plan or e in self._in_flight}
        self._in_flight.update(plan)
        async with anyio.create_task_group() as tasks:
            for endpoint, holders in plan.items():
                tasks.start_soon(self._visit, endpoint, holders, on_sample)

    async def _visit(self, endpoint: Endpoint, holders: list[_Pending], on_sample: OnSample) -> None:
        try:
            divided = any(share.indexes is not None for each in holders for share in each.workload.shares)
            seen = await self._read_gpus(endpoint, divided)
            await self._read_phases(endpoint, holders)
        except NoAnswer as error:
            seen = reading.failed(
                f"nvidia-smi gave {error}. Its driver may be stuck, or the host overloaded."
            )
        except WatchdogError as error:
            seen = reading.failed(str(error))
        except Exception as error:
            log.exception("probe crashed", host=endpoint.name)
            seen = reading.failed(f"the probe crashed ({type(error).__name__}); the log has the details.")
        finally:
            self._in_flight.discard(endpoint)
        for pending in holders:
            pending.readings[endpoint] = seen
            pending.missing -= 1
            if not pending.missing:
                parts = [(share, pending.readings[share.endpoint]) for share in pending.workload.shares]
                on_sample(pending.workload, sample_of(parts, pending.phase, self._interval))

    async def _read_gpus(self, endpoint: Endpoint, divided: bool) -> Reading:
        while True:
            fields = self._fields.get(endpoint, nvidia_smi.FIELDS)
            reply = await self._pool.ask(endpoint, "gpus", [",".join(fields), "cards" if divided else ""])
            refused = nvidia_smi.refused_field(reply.get("gpus", ""))
            if refused not in fields or refused in nvidia_smi.ESSENTIAL:
                return reading.parse(reply, fields)
            self._fields[endpoint] = tuple(name for name in fields if name != refused)

    async def _read_phases(self, endpoint: Endpoint, holders: list[_Pending]) -> None:
        logged = [
            (each, glob)
            for each in holders
            if (glob := each.workload.phase_log)
            and can_send(glob)
            and each.workload.shares[0].endpoint == endpoint
        ]
        if not logged:
            return
        try:
            seconds = min(PHASE_SECONDS, endpoint.ssh.timeout)
            reply = await self._pool.ask(endpoint, "phases", [glob for _, glob in logged], timeout=seconds)
        except WatchdogError:
            return  # A phase is only a hint, and the last one is remembered.
        for number, (each, _) in enumerate(logged):
            each.phase = phase_in(reply.get(str(number), ""), each.workload.started)


def phase_in(section: str, started: float | None) -> str | None:
    """The phase in a section of the `phases` reply, unless its log is left over from an earlier run."""
    changed, _, rest = section.strip().partition("\n[phase=")
    if not rest or not changed.isdecimal() or len(changed) > 12 or int(changed) < int(started or 0):
        return None
    return rest[:64] if rest.isprintable() else None
