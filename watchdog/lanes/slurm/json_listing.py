"""Reads `squeue --json`, in the shapes of Slurm 21.08 and later."""

import contextlib
import json
import re
import sys
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field

from watchdog.errors import WatchdogError
from watchdog.lanes.rows import Row, read
from watchdog.lanes.slurm.feed import LONGEST_RECORD, MOST_RUNNING, refuse_over
from watchdog.lanes.slurm.job import HOLDING, PAUSED, Job, ParsedJobs

# Older schemas pass on Slurm's own "no value" and "infinite".
_NO_VALUE = (0xFFFFFFFE, 0xFFFFFFFF)
# Older releases leave control characters in names, which the streaming parsers on PyPI refuse.
_DECODER = json.JSONDecoder(strict=False)
_OPENING = re.compile(r"^\{", re.MULTILINE)
_MEMBER = re.compile(r'[\s,]*(?:\}|"([^"]*)"\s*:\s*(?=\S))')
_ITEM = re.compile(r"[\s,]*(?=[^\s,])")
# The JSON of a job lists each of its cores. One on thousands of nodes is better read in text form.
_LONGEST_JOB = LONGEST_RECORD // 4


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


class JsonListing:
    """Parses the output one job at a time. Of 50,000 jobs it is 700 MB."""

    def __init__(self) -> None:
        self._listing = ParsedJobs()
        self._place: Literal["before", "members", "jobs", "after", "given up"] = "before"
        self._has_jobs = False
        self._errors: Any = None

    def take(self, text: str, last: bool) -> int:
        position = 0
        with contextlib.suppress(ValueError, RecursionError):  # What follows is not whole yet, or is no JSON.
            while self._place not in ("after", "given up"):
                position = self._step(text, position)
        refuse_over(MOST_RUNNING, "running GPU jobs", self._listing.jobs, self._listing.unread)
        if self._place in ("members", "jobs") and len(text) - position > _LONGEST_JOB:
            self._place = "given up"
        return len(text) if self._place in ("after", "given up") else position

    def result(self) -> ParsedJobs | None:
        """Returns the jobs that have nodes, or `None` when the output could not be read as squeue's JSON."""
        if self._place != "after":
            return None
        # With the controller down, squeue exits 0 with no jobs. Only this tells that from an empty queue.
        if errors := self._errors:
            first = errors[0] if isinstance(errors, list) else errors
            said = first.get("description") or first.get("error") if isinstance(first, dict) else first
            raise WatchdogError(f'squeue said "{said}". The Slurm controller may be down or busy.')
        return self._listing if self._has_jobs else None

    def _step(self, text: str, position: int) -> int:
        """Reads one bracket, member or job, and returns its end."""
        if self._place == "before":
            end = _found(_OPENING.search(text)).end()
            self._place = "members"
            return end
        if self._place == "jobs":
            start = _found(_ITEM.match(text, position)).end()
            if text[start] == "]":
                self._place = "members"
                return start + 1
            row, end = _value(text, start)
            self._add(row)
            return end
        member = _found(_MEMBER.match(text, position))
        if member[1] is None:
            self._place = "after"
            return member.end()
        if member[1] == "jobs" and text[member.end()] == "[":
            self._place, self._has_jobs = "jobs", True
            return member.end() + 1
        value, end = _value(text, member.end())
        if member[1] == "errors":
            self._errors = value
        return end

    def _add(self, row: Any) -> None:
        try:
            job = read(_Job, row, "A Slurm job")
        except WatchdogError as error:
            self._listing.unread[str(row.get("job_id", "")) if isinstance(row, dict) else ""] = str(error)
            return
        if HOLDING & set(job.job_state) and "COMPLETING" not in job.job_state:
            self._listing.add(_job(job))


def _found(match: re.Match[str] | None) -> re.Match[str]:
    if not match:
        raise ValueError
    return match


def _value(text: str, start: int) -> tuple[Any, int]:
    value, end = _DECODER.raw_decode(text, start)
    if text[end : end + 1] in ".eE":  # More digits may be on their way.
        raise ValueError
    return value, end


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
        user=sys.intern(row.user_name or row.user_id),
        uid=sys.intern(row.user_id),
        started=row.start_time or None,
        nodes=row.nodes,
        gres=tuple(map(sys.intern, row.gres_detail)),
        configuring="CONFIGURING" in row.job_state,
        suspended=not PAUSED.isdisjoint(row.job_state),
        sluid=row.sluid if isinstance(row.sluid, str) and row.sluid else None,
        # A job with no limit is given an end a year away.
        deadline=row.end_time or None if row.time_limit else None,
        partition=sys.intern(row.partition),
        account=sys.intern(row.account),
        comment=row.comment,
        folder=row.current_working_directory,
        output=row.standard_output,
        batch_host=row.batch_host,
    )
