"""What a VM publishes about itself in guest attributes: its phase and its host keys."""

from dataclasses import dataclass

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.gcp.api import Compute, Forbidden, Instance, Throttled
from watchdog.text import clean

# A VM gets 10 attribute queries a minute, and going over can drop what it writes itself.
SECONDS_PER_QUERY = 8
# Google refills its read quota each minute.
_THROTTLE_SECONDS = 60
# Host keys appear while a VM boots, and rarely change afterwards.
_KEYS_SECONDS = 10 * 60
_PARALLEL = 8


@dataclass
class GuestAttributes:
    """One VM's guest attributes as last read, and when to read them again."""

    phase: str | None = None
    host_keys: tuple[str, ...] | None = None
    """`None` until Google has said whether there are any."""
    problem: str = "its host key has not been read from Google yet."
    next_query: float = 0.0
    next_keys: float = 0.0


class GuestAttributeCache:
    """A cache of the running VMs' guest attributes, refreshed within Google's rate limits."""

    def __init__(self, compute: Compute, phase_attribute: str) -> None:
        self._compute = compute
        self._namespace, _, self._key = phase_attribute.partition("/")
        self._guests: dict[str, GuestAttributes] = {}
        self._limiter = anyio.Semaphore(_PARALLEL)
        self._paused_until = 0.0
        self.remark: str | None = None

    async def read(self, runs: dict[str, tuple[str, Instance]]) -> dict[str, GuestAttributes]:
        """Refreshes the attributes of each run, given its zone and its VM. A failure keeps the last values."""
        self._guests = {run: self._guests.get(run) or GuestAttributes() for run in runs}
        async with anyio.create_task_group() as tasks:
            for run, (zone, vm) in runs.items():
                if (
                    vm.resource_status.effective_instance_metadata.enable_guest_attributes_metadata_value
                    is False
                ):
                    # Google goes on serving the values from before they were turned off.
                    self._guests[run] = GuestAttributes(phase="", host_keys=())
                else:
                    tasks.start_soon(self._refresh, self._guests[run], zone, vm.id)
        return self._guests

    async def _refresh(self, guest: GuestAttributes, zone: str, instance_id: str) -> None:
        async with self._limiter:
            now = anyio.current_time()
            if now < max(guest.next_query, self._paused_until):
                return
            guest.next_query = now + SECONDS_PER_QUERY
            try:
                if now >= guest.next_keys:
                    guest.next_query += SECONDS_PER_QUERY
                    keys = await self._compute.attributes(zone, instance_id, "hostkeys")
                    lines = (f"{kind} {value.split()[0]}" for kind, value in keys.items() if value.strip())
                    guest.host_keys = tuple(sorted(lines)) or guest.host_keys or ()
                    guest.next_keys = now + (_KEYS_SECONDS if keys else _KEYS_SECONDS / 5)
                values = await self._compute.attributes(zone, instance_id, self._namespace)
                guest.phase = clean(values.get(self._key, ""), 64)
                self.remark = None
            except Forbidden as error:
                guest.host_keys, self.remark = guest.host_keys or (), str(error)
            except WatchdogError as error:
                guest.problem = f"its host key could not be read: {error}"
                if isinstance(error, Throttled):
                    self._paused_until = now + _THROTTLE_SECONDS
