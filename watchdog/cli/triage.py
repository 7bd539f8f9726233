import json
import logging
from pathlib import Path
from typing import Any

import anyio
import click

from watchdog import logs
from watchdog.cli import gcp_options, options
from watchdog.lanes.gcp.bucket import normal_prefix, read_run_file
from watchdog.lanes.gcp.triage import triage
from watchdog.model import RunFile
from watchdog.plugins import load_config
from watchdog.text import clean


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
    config, run = load_config(config_file), _run_named_by(target)
    tables = gcp_options.tables(config, project or run.project)
    if not tables and not run.prefix:
        raise click.UsageError("Give --project, or add [[gcp]] to the config.")
    verdict = anyio.run(triage, run, tables, config)
    if as_json:
        click.echo(json.dumps(verdict))
    else:
        _show(verdict)
    raise SystemExit(verdict["outcome"] == "unknown")


def _run_named_by(target: str) -> RunFile:
    if target.startswith("gs://"):
        if not (prefix := normal_prefix(target)):
            raise click.UsageError(f"{target} is not a prefix. Write one like gs://bucket/runs/1234.")
        return RunFile(prefix, "", "", "")
    path = Path(target).expanduser()
    if path.exists() or "/" in target or target.endswith(".json"):
        return read_run_file(path / "gcp_last_run.json" if path.is_dir() else path)
    return RunFile("", target, "", "")


def _show(verdict: dict[str, Any]) -> None:
    headline = f"{verdict['vm'] or verdict['prefix']}: {verdict['reason']}"
    for line in filter(None, (headline, *verdict["notes"], verdict["log_url"])):
        click.echo(clean(line, 1000))
    for line in verdict["log_tail"]:
        click.echo(f"  │ {line}")
    click.echo(" ".join(f"[{kind}]" for kind in verdict["kinds"]))
