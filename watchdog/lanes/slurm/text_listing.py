"""Reads Slurm's text output, for 20.11 and for clusters without the JSON plug-in.

Only `scontrol` says which GPUs a job holds, but it prints names and comments unescaped, so they can pose
as fields or as whole jobs. Everything else therefore comes from `squeue`, with a separator that nobody
can guess. Knowing each name exactly, we can then step over it in the text of `scontrol`.
"""

import re
from collections import Counter
from dataclasses import replace

from watchdog.errors import WatchdogError
from watchdog.lanes.slurm.feed import MOST_RUNNING, lines_end, refuse_over, whole_rows
from watchdog.lanes.slurm.job import HOLDING, PAUSED, Job, ParsedJobs
from watchdog.lanes.slurm.notation import expand_hosts

# The columns of the `slurm jobs` request in remote.sh.
_COLUMNS = 12
_HEADER = re.compile(r"^JobId=([0-9]+) (?:(?!JobName=)\w+=\S+ )*JobName=", re.MULTILINE)
# Releases keep adding lines between a job's name and its user, such as HetJobIdSet and SLUID.
_UP_TO_USER = re.compile(r"\n(?:   \w+=.*\n){0,9}?   UserId=")
_SLUID = re.compile(r"^   SLUID=(\w+)", re.MULTILINE)
_NODES = re.compile(r"^ +Nodes=(\S+) .*?\bGRES(?:_IDX)?=(\S*) *$", re.MULTILINE)
_OUTPUT = re.compile(r"^   StdOut=(.*)$", re.MULTILINE)
_BATCH_HOST = re.compile(r"^   BatchHost=(\S+)", re.MULTILINE)


class JobTable:
    """Parses the output of `squeue` into jobs, as yet without their GPUs."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self.jobs: list[Job] = []

    def take(self, text: str, last: bool) -> int:
        # Each row starts with a separator too.
        rows, end = whole_rows(text, self._separator, _COLUMNS + 1)
        if last and self._separator in text[end:]:
            raise WatchdogError("the output of squeue was cut short.")
        self.jobs += (_job(row[1:]) for row in rows if row[3] in HOLDING)
        refuse_over(MOST_RUNNING, "running jobs", self.jobs)
        return end


def _job(cells: list[str]) -> Job:
    job_id, label, state, user, start, end, nodes, partition, account, folder, name, comment = (
        cell if cell != "(null)" else "" for cell in cells
    )
    return Job(
        id=job_id,
        label=label,
        name=name,
        user=user,
        started=_epoch(start),
        start_text=re.sub(r"\D", "", start),
        nodes=nodes,
        gres=(),
        configuring=state == "CONFIGURING",
        suspended=state in PAUSED,
        deadline=_epoch(end),
        partition=partition,
        account=account,
        comment=comment,
        folder=folder,
    )


class Details:
    """Completes jobs from the output of `scontrol --details show job`."""

    def __init__(self, jobs: list[Job]) -> None:
        self._jobs = {job.id: job for job in jobs}
        self._shown: set[str] = set()
        self._read: dict[str, Job | str] = {}
        """Each job whose record has come, completed, or why it could not be."""

    def take(self, text: str, last: bool) -> int:
        for header in _HEADER.finditer(text):
            job = self._jobs.get(header[1])
            name = (job.name or "(null)") if job else ""
            start = header.end() + len(name)
            following = _HEADER.search(text, start)
            if not following and not last:
                return header.start()
            if job:
                self._shown.add(job.id)
            if job and text.startswith(name, header.end()) and _UP_TO_USER.match(text, start):
                self._note(job, text[start : following.start() if following else None])
        return len(text) if last else 0

    def result(self) -> ParsedJobs:
        listing = ParsedJobs()
        for key, job in self._jobs.items():
            if isinstance(read := self._read.get(key), Job):
                listing.add(read)
            elif key in self._shown:
                listing.unread[key] = read or f"squeue and scontrol disagree on the name of job {job.label}."
            else:
                listing.unread[key] = f"scontrol does not show job {job.label}."
        return listing

    def _note(self, job: Job, record: str) -> None:
        if job.id in self._read:
            self._read[job.id] = f"scontrol shows job {job.label} twice; some job's name may imitate it."
            return
        try:
            self._read[job.id] = self._jobs[job.id] = _completed(job, record)
        except WatchdogError as error:
            self._read[job.id] = str(error)


class Allocations:
    """Counts the parts of all jobs in the output of `scontrol`, by their host list and GRES detail.

    A job's name can imitate these, so they must not decide which cards are sampled.
    """

    def __init__(self) -> None:
        self.parts: Counter[tuple[str, str]] = Counter()

    def take(self, text: str, last: bool) -> int:
        end = lines_end(text, last)
        self.parts.update(part for part in _NODES.findall(text, 0, end) if part[1])
        refuse_over(MOST_RUNNING, "allocations", self.parts)
        return end


def _completed(job: Job, record: str) -> Job:
    # Nothing between a job's name and this line is free text.
    fixed, found, free = record.partition("\n   MinCPUsNode=")
    if not found:
        raise WatchdogError(f"the record of job {job.label} in scontrol was cut short.")
    by_node = {node: gres for nodes, gres in _NODES.findall(fixed) for node in expand_hosts(nodes)}
    outputs = _OUTPUT.findall(free.replace(f"Comment={job.comment}", "", 1))
    batch_host, sluid = _BATCH_HOST.search(fixed), _SLUID.search(fixed)
    return replace(
        job,
        gres=tuple(by_node[node] for node in expand_hosts(job.nodes) if node in by_node),
        output=outputs[0] if len(outputs) == 1 else "",
        batch_host=batch_host[1] if batch_host else "",
        sluid=sluid[1] if sluid else None,
    )


def _epoch(text: str) -> float | None:
    return float(text) if re.fullmatch("[0-9]{1,12}", text) else None
