import json
import logging
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import anyio
import click

from watchdog import logs
from watchdog.cli import gcp_options, options
from watchdog.config.load import Config, load
from watchdog.config.schema import GcpTable
from watchdog.daemon.detached import locate
from watchdog.daemon.sources import Project, open_project
from watchdog.errors import WatchdogError
from watchdog.lanes.gcp.bucket import RunFile, normal_prefix, read_run_file
from watchdog.model import EVERYTHING, Kind, Snapshot
from watchdog.policy import detached
from watchdog.policy.limits import priced
from watchdog.reports import run_story
from watchdog.text import clean, dollars, scrub, span

_LINES_SHOWN = 40


@click.command("triage")
@click.argument("target", metavar="PATH|gs://PREFIX|VM")
@gcp_options.project
@options.config
@options.as_json
def command(target: str, project: str | None, config_file: Path | None, as_json: bool) -> None:
    """Say what became of a detached GCP run. PATH is a gcp_last_run.json, or its folder.

    Exits 1 if that cannot be told.
    """
    logs.configure("console", logging.ERROR)
    config, path = load(config_file), Path(target).expanduser()
    if target.startswith("gs://"):
        if not (prefix := normal_prefix(target)):
            raise click.UsageError(f"{target} is not a prefix. Write one like gs://bucket/runs/1234.")
        run = RunFile(prefix, "", "", "")
    elif path.exists() or "/" in target or target.endswith(".json"):
        run = read_run_file(path / "gcp_last_run.json" if path.is_dir() else path)
    else:
        run = RunFile("", target, "", "")
    tables = gcp_options.tables(config, project or run.project)
    if not tables and not run.prefix:
        raise click.UsageError("Give --project, or add [[gcp]] to the config.")
    verdict = anyio.run(_triage, run, tables, config)
    if as_json:
        click.echo(json.dumps(verdict))
    else:
        for line in (
            f"{verdict['vm'] or verdict['prefix']}: {verdict['reason']}",
            *verdict["notes"],
            verdict["log_url"] or "",
        ):
            click.echo(clean(line, 1000) + "\n" * bool(line), nl=False)
        click.echo(
            "".join(f"  │ {line}\n" for line in verdict["log_tail"])
            + " ".join(f"[{k}]" for k in verdict["kinds"])
        )
    raise SystemExit(verdict["outcome"] == "unknown")


async def _listing(project: Project) -> Snapshot:
    try:
        return await project.lane.machines()
    except WatchdogError as error:
        return Snapshot(unseen={EVERYTHING: str(error)})


async def _triage(run: RunFile, tables: list[GcpTable], config: Config) -> dict[str, Any]:
    async with AsyncExitStack() as stack:
        projects = [
            await open_project(table, config, stack) for table in tables or [GcpTable(project="none")]
        ]
        for absences in range(1, detached.CONFIRMING_LISTINGS + 1):
            listings = (
                [await _listing(each) for each in projects]
                if tables
                else [Snapshot(unseen={EVERYTHING: "Give --project."})]
            )
            snapshot = Snapshot(
                machines=tuple(m for s in listings for m in s.machines),
                unseen={k: v for s in listings for k, v in s.unseen.items()},
            )
            run = run if run.prefix else _run_of(run.name, snapshot)
            machine, presence = locate(run.prefix, run.name, run.zone, snapshot)
            project = next(
                (p for p, s in zip(projects, listings, strict=True) if machine in s.machines), projects[0]
            )
            files = await project.bucket.files(run.prefix, machine.workload.started if machine else None)
            if presence == "gone" and not run.name and (files.is_empty or not project.table.run_prefix_key):
                presence = "unknown"  # Nothing shows that a VM was ever there to go.
                snapshot.unseen[EVERYTHING] = (
                    "No VM names this prefix" + ", and it is empty" * files.is_empty + ". Check it."
                )
            finding = detached.find(files, presence, absences, machine, now := time.time())
            if finding.outcome != "unknown" or files.problem or presence == "unknown":
                break
            await anyio.sleep(1)
        tail = (
            await project.bucket.log_tail(run.prefix) if files.has_log and finding.outcome != "done" else []
        )
    kinds = [kind for kind in [detached.KINDS.get(finding.outcome)] if kind]
    notes = run_story.sentences(finding, files, run.prefix, tail, project.table) + list(
        snapshot.unseen.values()
    ) * (presence == "unknown")
    notes += [f"Its VM was looked for in {', '.join(t.project for t in tables)}."] * (presence == "gone")
    if machine and finding.ended and presence in ("running", "stopping"):
        limits, since = config.rules.limits_for(machine.workload), max(0, now - finding.ended)
        price, late = priced(machine.workload, limits).usd_per_hour, 0 < limits.linger_after <= since
        kinds += [Kind.RUN_LINGERING if presence == "running" else Kind.STUCK_STOPPING] * late
        cost = (
            f", which has cost about {dollars(price * since / 3600)}"
            if price and late and presence == "running"
            else ""
        )
        notes.append(
            f"Its VM is still {presence} {span(since)} later{cost}."
            + " That is normal: wait before you launch again." * (not late)
        )
    return {
        "schema": 1,
        "prefix": run.prefix,
        "vm": machine.workload.name if machine else run.name or None,
        "vm_state": presence,
        "outcome": finding.outcome,
        "kinds": kinds,
        "reason": finding.reason,
        "exit_code": files.exit_code,
        "has_results": None if files.problem else files.has_results,
        "hint": run_story.hint(tail, project.table),
        "notes": notes,
        "log_url": run_story.log_link(run.prefix, project.table) if files.has_log else None,
        "log_tail": [
            "".join(c if c.isprintable() else " " for c in scrub(line[:500])) for line in tail[-_LINES_SHOWN:]
        ],
    }


def _run_of(name: str, snapshot: Snapshot) -> RunFile:
    named = [machine for machine in snapshot.machines if machine.workload.name == name]
    if prefix := next((machine.run_prefix for machine in named if machine.run_prefix), None):
        return RunFile(prefix, name, "", "")
    why = (
        "its metadata names no run prefix"
        if named
        else next(iter(snapshot.unseen.values()), "there is no such VM now")
    )
    raise WatchdogError(f"{name}: {why.rstrip('.')}. Give its run file or its gs:// prefix instead.")
