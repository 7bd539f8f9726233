"""Samples a job from inside, with one job step for all its nodes."""

import contextlib
import re
import zlib

from watchdog.errors import WatchdogError
from watchdog.frozen import replace
from watchdog.model import Barrier, Sample, Workload
from watchdog.probe import nvidia_smi, reading
from watchdog.probe.attribution import sample_of
from watchdog.probe.phase_log import read_phases
from watchdog.transport.pool import PROBE_LIMIT, Pool
from watchdog.transport.stream import Unreachable

# sshd allows ten sessions on a connection, and some are the user's own.
_SHELLS = 3
_LABELLED = re.compile(r" *([0-9]{1,6}): (.*)")


async def sample_by_step(pool: Pool, workload: Workload, interval: float) -> Sample:
    assert workload.access.launcher
    job, nodes, login = (
        str(workload.access.shares[0].job),
        len(workload.access.shares),
        workload.access.launcher,
    )
    arguments = [",".join(nvidia_smi.FIELDS), job, str(nodes)]
    try:
        shell = zlib.crc32(job.encode()) % _SHELLS
        reply = await pool.ask(login, "step", arguments, limit=PROBE_LIMIT + nodes * 10_000, shell=shell)
    except Unreachable as error:
        return Sample(
            problem=str(error), barrier=error.barrier or Barrier("gateway", login.name), interval=interval
        )
    except WatchdogError as error:
        return Sample(problem=f"srun failed: {error}", interval=interval)
    readings, said = parse(reply.get("out", ""), job)
    missing = reading.failed(
        f'srun said "{said or "nothing"}". It can only sample the login user\'s own jobs.'
    )
    # Log files are on a file system that the login node shares.
    [phase] = await read_phases(pool, login, [workload])
    return sample_of(
        [(share, readings.get(share.endpoint.name, missing)) for share in workload.access.shares],
        phase,
        interval,
    )


def parse(text: str, job: str) -> tuple[dict[str, reading.Reading], str]:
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
            }
            seen = reading.parse(
                {name: "\n".join(part) for name, part in sections.items()}, nvidia_smi.FIELDS
            )
            readings[lines[first][5:]] = replace(seen, job=job)
    return readings, said
