"""Reads Slurm's text output, for 20.11 and for clusters without the JSON plug-in.

Only `scontrol` says which GPUs a job holds, but it prints names and comments unescaped, so they can pose
as fields or as whole jobs. Everything else therefore comes from `squeue`, with a separator that nobody
can guess. Knowing each name exactly, we can then step over it in the text of `scontrol`.
"""

import contextlib
import re
from collections import defaultdict
from dataclasses import replace

from watchdog.errors import WatchdogError
from watchdog.lanes.slurm.job import HOLDING, PAUSED, Job, ParsedJobs
from watchdog.lanes.slurm.notation import NotationError, expand_hosts

# The columns of the `slurm jobs` request in remote.sh.
_COLUMNS = 12
_HEADER = re.compile(r"^JobId=([0-9]+) (?:(?!JobName=)\w+=\S+ )*JobName=", re.MULTILINE)
# Releases keep adding lines between a job's name and its user, such as HetJobIdSet and SLUID.
_UP_TO_USER = r"(?=\n(?:   \w+=.*\n){0,9}?   UserId=)"
_SLUID = re.compile(r"^   SLUID=(\w+)", re.MULTILINE)
_NODES = re.compile(r"^ +Nodes=(\S+) .*?\bGRES(?:_IDX)?=(\S*) *$", re.MULTILINE)
_OUTPUT = re.compile(r"^   StdOut=(.*)$", re.MULTILINE)
_BATCH_HOST = re.compile(r"^   BatchHost=(\S+)", re.MULTILINE)


def parse_jobs(text: str, separator: str) -> list[Job]:
    """Returns the jobs in the output of `squeue`, as yet without their GPUs."""
    cells = text.split(separator)[1:]
    if len(cells) % (_COLUMNS + 1):
        raise WatchdogError("the output of squeue was cut short.")
    jobs = []
    for first in range(0, len(cells), _COLUMNS + 1):
        row = [cell if cell != "(null)" else "" for cell in cells[first : first + _COLUMNS]]
        job_id, label, state, user, start, end, nodes, partition, account, folder, name, comment = row
        if state in HOLDING:
            jobs.append(
                Job(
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
            )
    return jobs


def add_detail(jobs: list[Job], text: str) -> ParsedJobs:
    """Completes the jobs from the output of `scontrol --details show job`."""
    starts: dict[str, list[int]] = defaultdict(list)
    for header in _HEADER.finditer(text):
        starts[header[1]].append(header.end())
    listing = ParsedJobs()
    for job in jobs:
        opening = re.compile(re.escape(job.name or "(null)") + _UP_TO_USER)
        records = [found.end() for start in starts[job.id] if (found := opening.match(text, start))]
        try:
            if len(records) > 1:
                raise WatchdogError(f"scontrol shows job {job.label} twice; some job's name may imitate it.")
            if records:
                listing.jobs.append(_completed(job, text, records[0]))
            elif starts[job.id]:
                raise WatchdogError(f"squeue and scontrol disagree on the name of job {job.label}.")
            else:
                raise WatchdogError(f"scontrol does not show job {job.label}.")
        except WatchdogError as error:
            listing.unread[job.id] = str(error)
    return listing


def allocations(text: str) -> list[tuple[str, str]]:
    """Returns a node and a GRES detail for each part of each job in the output of `scontrol`.

    A job's name can imitate these, so they must not decide which cards are sampled.
    """
    found: list[tuple[str, str]] = []
    for nodes, gres in _NODES.findall(text):
        with contextlib.suppress(NotationError):
            found += ((node, gres) for node in expand_hosts(nodes))
    return found


def _completed(job: Job, text: str, start: int) -> Job:
    following = _HEADER.search(text, start)
    record = text[start : following.start() if following else len(text)]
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
