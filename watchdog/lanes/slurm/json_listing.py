"""Reads `squeue --json`, in the shapes of Slurm 21.08 and later."""

import json
import re
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field

from watchdog.errors import WatchdogError
from watchdog.lanes.rows import Row, read
from watchdog.lanes.slurm.job import HOLDING, PAUSED, Job, ParsedJobs

# Older schemas pass on Slurm's own "no value" and "infinite".
_NO_VALUE = (0xFFFFFFFE, 0xFFFFFFFF)


def _unwrap(value: Any) -> Any:
    if isinstance(value, dict):
        return value.get("number") if value.get("set") and not value.get("infinite") else None
    return None if value in _NO_VALUE else value


Number = Annotated[int | None, BeforeValidator(_unwrap)]


class _Job(Row):
    """One job in `squeue --json`."""

    model_config = ConfigDict(alias_generator=None)

    job_id: int
    job_state: Annotated[
        list[str], BeforeValidator(lambda state: [state] if isinstance(state, str) else state)
    ]
    sluid: Any = Field(None, validation_alias=AliasChoices("sluid", AliasPath("step_id", "sluid")))
    name: str = ""
    user_id: str = ""
    user_name: str = ""
    nodes: str = ""
    gres_detail: list[str] = Field(default_factory=list)
    start_time: Number = None
    end_time: Number = None
    time_limit: Number = None
    array_job_id: Number = None
    array_task_id: Number = None
    het_job_id: Number = None
    het_job_offset: Number = None
    partition: str = ""
    account: str = ""
    comment: str = ""
    current_working_directory: str = ""
    standard_output: str = ""
    batch_host: str = ""


def parse(text: str) -> ParsedJobs | None:
    """Returns the jobs that have nodes, or `None` when the text is not squeue's JSON at all."""
    start = re.search(r"^\{", text, re.MULTILINE)
    try:
        reply = json.JSONDecoder(strict=False).raw_decode(text, start.start())[0] if start else None
    except (ValueError, RecursionError):
        return None
    if reply is None:
        return None
    # With the controller down, squeue exits 0 with no jobs. Only this tells that from an empty queue.
    if errors := reply.get("errors"):
        first = errors[0] if isinstance(errors, list) else errors
        said = first.get("description") or first.get("error") if isinstance(first, dict) else first
        raise WatchdogError(f'squeue said "{said}". The Slurm controller may be down or busy.')
    if not isinstance(reply.get("jobs"), list):
        return None
    listing = ParsedJobs()
    for row in reply["jobs"]:
        try:
            job = read(_Job, row, "A Slurm job")
        except WatchdogError as error:
            listing.unread[str(row.get("job_id", "")) if isinstance(row, dict) else ""] = str(error)
            continue
        if HOLDING & set(job.job_state) and "COMPLETING" not in job.job_state:
            listing.jobs.append(_job(job))
    return listing


def _job(row: _Job) -> Job:
    label = str(row.job_id)
    if row.array_job_id and row.array_task_id is not None:
        label = f"{row.array_job_id}_{row.array_task_id}"
    elif row.het_job_id:
        label = f"{row.het_job_id}+{row.het_job_offset or 0}"
    return Job(
        id=str(row.job_id),
        label=label,
        name=row.name,
        user=row.user_name or row.user_id,
        uid=row.user_id,
        started=row.start_time or None,
        nodes=row.nodes,
        gres=tuple(row.gres_detail),
        configuring="CONFIGURING" in row.job_state,
        suspended=not PAUSED.isdisjoint(row.job_state),
        sluid=row.sluid if isinstance(row.sluid, str) and row.sluid else None,
        # A job with no limit is given an end a year away.
        deadline=row.end_time or None if row.time_limit else None,
        partition=row.partition,
        account=row.account,
        comment=row.comment,
        folder=row.current_working_directory,
        output=row.standard_output,
        batch_host=row.batch_host,
    )
