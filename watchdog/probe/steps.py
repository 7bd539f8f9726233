"""Samples a job from inside, with one job step for all its nodes."""

import contextlib
import re
import zlib
from collections.abc import Sequence

from watchdog.errors import WatchdogError
from watchdog.frozen import replace
from watchdog.model import Barrier, Endpoint, Sample, Share, Workload
from watchdog.probe import nvidia_smi, reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.phase_log import read_phases
from watchdog.transport.pool import PROBE_LIMIT, Pool
from watchdog.transport.stream import Unreachable

# sshd allows ten sessions on a connection, and some are the user's own.
_SHELLS = 3
_LABELLED = re.compile(r" *([0-9]{1,6}): (.*)")


class StepSampler:
    """Samples jobs with job steps, and remembers which fields each node's driver lacks."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._lacking: dict[Endpoint, set[str]] = {}

    async def sample(self, workload: Workload, interval: float) -> Sample:
        shares, login = workload.access.shares, workload.access.launcher
        assert login
        try:
            readings, said = await self._read(login, shares)
        except Unreachable as error:
            barrier = error.barrier or Barrier("gateway", login.name)
            return Sample(problem=str(error), barrier=barrier, interval=interval)
        except WatchdogError as error:
            return Sample(problem=f"srun failed: {error}", interval=interval)
        missing = reading.failed(
            f'srun said "{said or "nothing"}". It can only sample the login user\'s own jobs.'
        )
        # Log files are on a file system that the login node shares.
        [phase] = await read_phases(self._pool, login, [workload])
        parts = [(share, readings.get(share.endpoint.name, missing)) for share in shares]
        return sample_of(parts, phase, interval)

    async def _read(self, login: Endpoint, shares: Sequence[Share]) -> tuple[dict[str, reading.Reading], str]:
        job, limit = str(shares[0].job), PROBE_LIMIT + len(shares) * 20_000
        while True:
            lacking = {name for share in shares for name in self._lacking.get(share.endpoint, ())}
            fields = tuple(name for name in nvidia_smi.ALL_FIELDS if name not in lacking)
            reply = await self._pool.ask(
                login,
                "step",
                [",".join(fields), job, str(len(shares))],
                limit=limit,
                shell=zlib.crc32(job.encode()) % _SHELLS,
            )
            readings, said = parse(reply.get("out", ""), job, fields)
            learned = False
            for share in shares:
                seen = readings.get(share.endpoint.name)
                refused = nvidia_smi.refused_field(seen.table.problem or "") if seen else None
                if dropped := set(fields) - set(nvidia_smi.without(fields, refused)):
                    self._lacking.setdefault(share.endpoint, set()).update(dropped)
                    learned = True
            if not learned:
                return readings, said


def parse(
    text: str, job: str, fields: tuple[str, ...] = nvidia_smi.FIELDS
) -> tuple[dict[str, reading.Reading], str]:
    """Returns the reading of each node whose task finished, and the first line that srun itself printed."""
    tasks: dict[str, list[str]] = {}
    said = ""
    for line in text.splitlines():
        if found := _LABELLED.fullmatch(line):
            tasks.setdefault(found[1], []).append(found[2])
        else:
            said = said or line.strip()[:200]
    readings = {}
    for lines in tasks.values():
        # A site's task prolog may print first. A task that was cut short has no exit line.
        with contextlib.suppress(StopIteration):
            first = next(number for number, line in enumerate(lines) if line.startswith("node "))
            last = next(number for number, line in enumerate(lines) if line.startswith("exit "))
            sections = {
                "gpus": lines[first + 1 : last],
                "gpus.exit": [lines[last][5:]],
                "minors": lines[last + 1 :],
                "engines": lines[last + 1 :],
            }
            seen = reading.parse({name: "\n".join(part) for name, part in sections.items()}, fields)
            readings[lines[first][5:]] = replace(seen, job=job)
    return readings, said
