"""Reads workloads' phases from their logs."""

from collections.abc import Sequence

from watchdog.errors import WatchdogError
from watchdog.model import Endpoint, Workload
from watchdog.transport.pool import Pool
from watchdog.transport.shell import can_send

# The tail of a log takes milliseconds unless its file server is down, and the GPU reading waits for it.
SECONDS = 5


async def read_phases(pool: Pool, endpoint: Endpoint, workloads: Sequence[Workload]) -> list[str | None]:
    phases: list[str | None] = [None] * len(workloads)
    globs = {
        n: each.access.phase_log
        for n, each in enumerate(workloads)
        if each.access.phase_log and can_send(each.access.phase_log)
    }
    if globs:
        try:
            reply = await pool.ask(
                endpoint, "phases", list(globs.values()), timeout=min(SECONDS, endpoint.ssh.timeout)
            )
        except WatchdogError:
            return phases  # A phase is only a hint, and the last one is remembered.
        for section, number in enumerate(globs):
            phases[number] = phase_in(reply.get(str(section), ""), workloads[number].started)
    return phases


def phase_in(section: str, started: float | None) -> str | None:
    """Returns the phase in a section of the `phases` reply, unless the log is from an earlier run."""
    changed, _, rest = section.strip().partition("\n[phase=")
    if not rest or not changed.isdecimal() or len(changed) > 12 or int(changed) < int(started or 0):
        return None
    return rest[:64] if rest.isprintable() else None
