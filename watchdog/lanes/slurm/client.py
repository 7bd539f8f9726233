"""Runs Slurm's listing commands on the login node, or on the control host."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.slurm.feed import Feed, Take
from watchdog.lanes.slurm.job import Job, ParsedJobs
from watchdog.lanes.slurm.json_listing import JsonListing
from watchdog.lanes.slurm.nodes import Addresses, NodeTable, PartitionNode
from watchdog.lanes.slurm.queue import Pending
from watchdog.lanes.slurm.text_listing import Allocations, Details, JobTable
from watchdog.model import Barrier, Cluster, Endpoint
from watchdog.transport import commands
from watchdog.transport.pool import Pool
from watchdog.transport.shell import NoAnswer, NoShell
from watchdog.transport.stream import Unreachable

# These mean that the cluster is in trouble, not that it lacks JSON.
_OUTAGE = ("unable to contact", "timed out", "slurm_load_jobs", "invalid user")
_SLOW = "may be down or busy. For tens of thousands of jobs, raise ssh.timeout."


@dataclass(frozen=True)
class _Output:
    """A Slurm command that has run: its output, its exit status, and the id of the user who ran it."""

    feed: Feed
    status: str
    uid: str

    def check(self, program: str) -> None:
        if self.status == "0":
            return
        if self.status == "127":
            raise WatchdogError(f"{program} was not found. Set login to a host that has Slurm's commands.")
        if self.status == "137":
            raise WatchdogError(f"{program} did not finish in time. The Slurm controller {_SLOW}")
        said = (self.feed.tail.strip().splitlines() or ["nothing"])[-1][:200]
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
            parser = JsonListing()
            output = await self._run("json", parser.take)
            output.feed.finish()
            listing = parser.result()
            if listing is not None and (self._users or output.uid or self._login.ssh.user):
                output.check("squeue")
                # Before 24.05, squeue ignores most filters when it prints JSON.
                listing.jobs = [job for job in listing.jobs if self._is_watched(job, output.uid)]
                return listing
            if output.status in ("127", "137") or any(
                sign in output.feed.head[:999].lower() for sign in _OUTAGE
            ):
                output.check("squeue")
        table = JobTable(separator := _separator())
        await self._read("squeue", "jobs", table.take, separator)
        self._has_json = False
        details = Details(table.jobs)
        if table.jobs:
            table.jobs.clear()
            await self._read("scontrol", "detail", details.take)
        return details.result()

    async def addresses(self) -> dict[str, str]:
        """Returns each node's address. A node's name need not be a host name."""
        addresses = Addresses()
        await self._read("sinfo", "nodes", addresses.take)
        return addresses.by_node

    async def queue(self, *, with_nodes: bool) -> Cluster:
        """Returns all users' waiting jobs, and the nodes too if a job waits or `with_nodes` is set."""
        pending = Pending(separator := _separator())
        await self._read("squeue", "pending", pending.take, separator)
        nodes = await self.nodes() if pending.jobs or with_nodes else []
        return await anyio.to_thread.run_sync(pending.cluster, nodes, abandon_on_cancel=True)

    async def nodes(self) -> list[PartitionNode]:
        table = NodeTable(separator := _separator())
        await self._read("sinfo", "gres", table.take, separator)
        return table.rows

    async def allocations(self) -> Counter[tuple[str, str]]:
        """Returns the host lists and GRES details of all that the login can see, whatever its user or state."""
        allocations = Allocations()
        await self._read("scontrol", "detail", allocations.take)
        return allocations.parts

    def is_own(self, user: str) -> bool | None:
        """Says whether a name or an id is the login user's, or `None` if that is not known."""
        known = {name for name in self._own_names if name and name.isdecimal() == user.isdecimal()}
        return user.partition("@")[0] in {name.partition("@")[0] for name in known} if known else None

    def _is_watched(self, job: Job, uid: str) -> bool:
        if not self._users:
            return job.uid == uid if uid else job.user == self._login.ssh.user
        return not {"*", job.user, job.user.partition("@")[0], job.uid}.isdisjoint(self._users)

    async def _read(self, program: str, what: commands.SlurmQuery, take: Take, separator: str = "") -> None:
        """Has a parser take all the output of a command, which must succeed."""
        output = await self._run(what, take, separator)
        output.check(program)
        output.feed.finish()

    async def _run(self, what: commands.SlurmQuery, take: Take, separator: str = "") -> _Output:
        try:
            return await self._ask(what, Feed(take), separator)
        except NoAnswer as error:
            raise WatchdogError(f"Slurm gave {error}. Its controller {_SLOW}") from None
        except Unreachable as error:
            raise Unreachable(str(error), error.barrier or Barrier("gateway", self._login.name)) from None

    async def _ask(self, what: commands.SlurmQuery, feed: Feed, separator: str) -> _Output:
        if self._has_shell is not False:
            try:
                arguments = [what, ",".join(self._users), separator]
                reply = await self._pool.ask(self._login, "slurm", arguments, sink=feed.add)
            except NoShell:
                # A login that allows only a few commands turns `sh` down, and has done so from the start.
                if self._has_shell:
                    raise
            else:
                self._has_shell = True
                self._own_names |= {reply.get(section, "").strip() for section in ("uid", "user")}
                return _Output(feed, reply.get("out.exit", "").strip(), reply.get("uid", "").strip())
        status = await self._pool.list_without_shell(self._login, what, self._users, separator, feed.add)
        self._has_shell = False if status == 0 else self._has_shell
        return _Output(feed, "" if status is None else str(status), "")
