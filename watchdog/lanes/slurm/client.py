"""Runs Slurm's listing commands on the login node, or on the control host."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from watchdog.errors import WatchdogError
from watchdog.lanes.slurm import json_listing, queue, text_listing
from watchdog.lanes.slurm.job import Job, ParsedJobs
from watchdog.lanes.slurm.nodes import PartitionNode, parse_nodes
from watchdog.model import Barrier, Cluster, Endpoint
from watchdog.transport import commands
from watchdog.transport.pool import Pool
from watchdog.transport.shell import NoAnswer, NoShell
from watchdog.transport.stream import Unreachable

# A job takes 14 kB of JSON, and before 24.05 squeue gives everyone's.
LISTING_LIMIT = 256 * 1024 * 1024
# These mean that the cluster is in trouble, not that it lacks JSON.
_OUTAGE = ("unable to contact", "timed out", "slurm_load_jobs", "invalid user")


@dataclass(frozen=True)
class _Output:
    """A Slurm command's output and exit status, and the id of the user who ran it."""

    text: str
    status: str
    uid: str

    def checked(self, program: str) -> str:
        if self.status == "0":
            return self.text
        if self.status == "127":
            raise WatchdogError(f"{program} was not found. Set login to a host that has Slurm's commands.")
        if self.status == "137":
            raise WatchdogError(
                f"{program} did not finish in time. The Slurm controller may be down or busy."
            )
        said = (self.text.strip().splitlines() or ["nothing"])[-1][:200]
        down = " The Slurm controller may be down or busy." if "slurm_load" in said else ""
        raise WatchdogError(f'{program} said "{said}" (exit {self.status or "unknown"}).{down}')


def _separator() -> str:
    """Returns a column separator that no job's name can hold."""
    return f"X{secrets.token_hex(8)}X"


class Client:
    """Runs squeue, scontrol and sinfo for one cluster, and parses their output."""

    def __init__(self, pool: Pool, login: Endpoint, users: Sequence[str]) -> None:
        self._pool = pool
        self._login = login
        self._users = ("*",) if "*" in users else tuple(users)
        self._has_json = True
        self._has_shell: bool | None = None
        self._own_names = {login.ssh.user}

    async def jobs(self) -> ParsedJobs:
        if self._has_json:
            output = await self._run("json")
            listing = json_listing.parse(output.text)
            if listing is not None and (self._users or output.uid or self._login.ssh.user):
                output.checked("squeue")
                # Before 24.05, squeue ignores most filters when it prints JSON.
                listing.jobs = [job for job in listing.jobs if self._is_watched(job, output.uid)]
                return listing
            if output.status in ("127", "137") or any(sign in output.text[:999].lower() for sign in _OUTAGE):
                output.checked("squeue")
        separator = _separator()
        jobs = text_listing.parse_jobs((await self._run("jobs", separator)).checked("squeue"), separator)
        self._has_json = False
        return text_listing.add_detail(jobs, (await self._run("detail")).checked("scontrol") if jobs else "")

    async def addresses(self) -> dict[str, str]:
        """Returns each node's address. A node's name need not be a host name."""
        lines = (await self._run("nodes")).checked("sinfo").split()
        return {node: address for node, _, address in (line.partition(",") for line in lines) if address}

    async def queue(self, *, with_nodes: bool) -> Cluster:
        """Returns all users' waiting jobs, and the nodes too if a job waits or `with_nodes` is set."""
        separator = _separator()
        pending = queue.parse_pending((await self._run("pending", separator)).checked("squeue"), separator)
        nodes = (await self._run("gres", separator)).checked("sinfo") if pending or with_nodes else ""
        return queue.cluster(pending, nodes, separator)

    async def nodes(self) -> list[PartitionNode]:
        separator = _separator()
        return parse_nodes((await self._run("gres", separator)).checked("sinfo"), separator)

    async def allocations(self) -> list[tuple[str, str]]:
        """Returns the node and the GRES detail of all that the login can see, whatever its user or state."""
        return text_listing.allocations((await self._run("detail")).checked("scontrol"))

    def is_own(self, user: str) -> bool | None:
        """Says whether a name or an id is the login user's, or `None` if that is not known."""
        known = {name for name in self._own_names if name and name.isdecimal() == user.isdecimal()}
        return user.partition("@")[0] in {name.partition("@")[0] for name in known} if known else None

    def _is_watched(self, job: Job, uid: str) -> bool:
        if not self._users:
            return job.uid == uid if uid else job.user == self._login.ssh.user
        return not {"*", job.user, job.user.partition("@")[0], job.uid}.isdisjoint(self._users)

    async def _run(self, what: commands.SlurmQuery, separator: str = "") -> _Output:
        try:
            return await self._ask(what, separator)
        except NoAnswer as error:
            raise WatchdogError(f"Slurm gave {error}. Its controller may be down or busy.") from None
        except Unreachable as error:
            raise Unreachable(str(error), error.barrier or Barrier("gateway", self._login.name)) from None

    async def _ask(self, what: commands.SlurmQuery, separator: str) -> _Output:
        if self._has_shell is not False:
            try:
                reply = await self._pool.ask(
                    self._login, "slurm", [what, ",".join(self._users), separator], limit=LISTING_LIMIT
                )
            except NoShell:
                # A login that allows only a few commands turns `sh` down, and has done so from the start.
                if self._has_shell:
                    raise
            else:
                self._has_shell = True
                self._own_names |= {reply.get(section, "").strip() for section in ("uid", "user")}
                return _Output(
                    reply.get("out", ""), reply.get("out.exit", "").strip(), reply.get("uid", "").strip()
                )
        status, text = await self._pool.list_without_shell(
            self._login, what, self._users, separator, LISTING_LIMIT
        )
        self._has_shell = False if status == 0 else self._has_shell
        return _Output(text, "" if status is None else str(status), "")
