"""A job, as both forms of Slurm's listing describe it."""

import glob
import posixpath
import re
from dataclasses import dataclass, field

# A job keeps its GPUs while it is paused.
PAUSED = frozenset(("SUSPENDED", "STOPPED"))
# The states of the `json` and `jobs` requests in remote.sh. The last two stand in for RUNNING while they last.
HOLDING = PAUSED | {"RUNNING", "CONFIGURING", "SIGNALING", "RESIZING"}


@dataclass(frozen=True, slots=True)
class Job:
    """A Slurm job that has been given its nodes."""

    id: str
    label: str
    """What Slurm's commands call it: `7` or, for an array task, `4_1`."""
    name: str
    user: str
    started: float | None
    nodes: str
    gres: tuple[str, ...]
    """The GRES detail of each node, in the order of the host list."""
    uid: str = ""
    configuring: bool = False
    suspended: bool = False
    sluid: str | None = None
    """Its other id, from 25.11 on. From 26.05 its cgroup is named after this."""
    deadline: float | None = None
    partition: str = ""
    account: str = ""
    comment: str = ""
    folder: str = ""
    output: str = ""
    """The pattern of its output file; empty for Slurm's default."""
    batch_host: str = ""
    start_text: str = ""
    """Tells its runs apart when the start is a local time in an unknown zone."""


@dataclass
class ParsedJobs:
    """The jobs with a GRES that were parsed from Slurm's output, and those that could not be parsed."""

    jobs: list[Job] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """Why a job, by id, could not be read. The empty id is a job whose id could not be read either."""

    def add(self, job: Job) -> None:
        if any(job.gres):
            self.jobs.append(job)


def log_glob(job: Job, configured: str | None, first_node: str) -> str | None:
    """Returns the job's output file, or the configured glob, with Slurm's `%j` and its like filled in."""
    array, _, task = job.label.partition("_")
    values = {
        "j": job.id,
        "J": job.id,
        "A": array if task else job.id,
        "a": task or "4294967294",
        "u": job.user,
        "x": job.name,
        "N": job.batch_host or first_node,
        "n": "0",
        "t": "0",
        "s": "batch",
        "%": "%",
    }

    def fill(found: re.Match[str]) -> str:
        value = values.get(found[2], found[0])
        return glob.escape(value.zfill(int(found[1])) if found[1] and value.isdecimal() else value)

    pattern = configured or glob.escape(job.output or ("slurm-%A_%a.out" if task else "slurm-%j.out"))
    path = re.sub(r"%([0-9]{0,2})([a-zA-Z%])", fill, pattern)
    if configured and path.startswith("~/"):
        return path
    path = posixpath.join(glob.escape(job.folder), path)
    return path if path.startswith("/") else None
