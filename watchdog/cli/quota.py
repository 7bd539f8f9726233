import contextlib
import json
import logging
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import anyio
import click

from watchdog import logs
from watchdog.cli import gcp_options, options
from watchdog.cli.table import print_table
from watchdog.collector.once import current_states
from watchdog.config.load import Config
from watchdog.lanes.gcp import quota
from watchdog.lanes.gcp.project import Project
from watchdog.lanes.gcp.settings import GcpTable
from watchdog.model import Machine
from watchdog.plugins import load_config
from watchdog.text import clean, when

_NO_GPUS = (
    "The project's global GPU limit is 0, so no other zone will help. Ask Google to raise GPUS_ALL_REGIONS."
)
_NO_STANDARD_QUOTA = (
    "There is no standard quota for these GPUs, so one more needs a reservation. "
    "Or ask again with --provisioning-model spot or flex-start."
)


@click.command("quota")
@click.option("--machine-type", help="Say whether one more of this type fits in --zone. Exits 1 if not.")
@click.option("--zone")
@click.option(
    "--provisioning-model",
    "model",
    type=click.Choice(["standard", "spot", "flex-start"], case_sensitive=False),
    help="That of the one more. Default: standard.",
)
@gcp_options.project
@options.config
@options.as_json
def command(
    machine_type: str | None,
    zone: str | None,
    model: str | None,
    project: str | None,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Show GCP's GPU and vCPU quotas, and the VMs that hold them."""
    if bool(machine_type) != bool(zone):
        raise click.UsageError("Give --machine-type and --zone together.")
    if model and not machine_type:
        raise click.UsageError("--provisioning-model needs --machine-type and --zone.")
    preemptible = model in ("spot", "flex-start")
    logs.configure("console", logging.ERROR)
    config = load_config(config_file)
    if not (tables := gcp_options.tables(config, project)):
        raise click.UsageError("Give --project, or add [[gcp]] to the config.")
    reports = [anyio.run(_report, table, config, machine_type, zone, preemptible) for table in tables]
    if as_json:
        click.echo(json.dumps({"schema": 1, "projects": reports}))
    for report in [] if as_json else reports:
        click.secho(report["project"], bold=True)
        print_table(
            ("SCOPE", "QUOTA", "USED", "LIMIT", "HELD BY"),
            list(map(_cells, report["quotas"])),
            right=("USED", "LIMIT"),
        )
        click.echo("".join(f"\n{clean(note, 1000)}" for note in report["notes"]))
    raise SystemExit(any(report.get("fits") is False for report in reports))


async def _report(
    table: GcpTable, config: Config, machine_type: str | None, zone: str | None, preemptible: bool
) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        project = Project(table, config, stack)
        quotas, listing = await project.quota_api.quotas(), await project.vms.machines()
        held = quota.holders(await project.with_sizes(m for m in listing.machines if m.holds_quota), quotas)
        report: dict[str, Any] = {"project": table.project, "notes": list(listing.errors.values())}
        if machine_type and zone:
            wanted = await _one_more(project, machine_type, zone, preemptible, quotas, report)
            held = {each: held.get(each, []) for each in wanted}
    states = (
        await current_states(config, [table])
        if any(m.workload.gpu_count for each in held.values() for m, _ in each)
        else {}
    )
    if quota.look_up(quotas, (quota.GLOBAL, "GPUS_ALL_REGIONS")).limit == 0 and report.get("gpus") != 0:
        report["notes"].append(_NO_GPUS)
    if any(each.limit is None for each in held):
        report["notes"].append(
            "Compute does not report the quotas marked unknown. The console's Quotas page has them."
        )

    def holder(machine: Machine, amount: float) -> dict[str, Any]:
        state = "STOPPING" if machine.presence == "stopping" else states.get(machine.workload.id)
        return {
            "name": machine.workload.name,
            "zone": machine.workload.scope,
            "amount": amount,
            "state": state,
        }

    return report | {
        "quotas": [
            each._asdict() | {"holders": [holder(*h) for h in holders]} for each, holders in held.items()
        ]
    }


async def _one_more(
    project: Project, name: str, zone: str, preemptible: bool, quotas: quota.Quotas, report: dict[str, Any]
) -> list[quota.Quota]:
    """Adds the answer to the report, and returns the quotas that it rests on."""
    kind = await project.quota_api.machine_type(zone, name)
    if kind is None:
        nearest = get_close_matches(name, await project.quota_api.type_names(zone), 3, 0.3)
        report |= {"exists": False, "fits": False, "nearest": nearest}
        report["notes"].append(
            f"{zone} has no {name}." + when(nearest, f" The nearest there: {', '.join(nearest)}.")
        )
        return []
    gpus, accelerator = kind.gpus
    size = quota.Size(zone, name, gpus, accelerator, kind.guest_cpus, preemptible)
    needs = {quota.look_up(quotas, key): amount for key, amount in quota.demands(size, quotas).items()}
    rooms = {each: quota.room_for(each, amount) for each, amount in needs.items()}
    doubtful = None in rooms.values() or size.needs_reservation
    fits = False if False in rooms.values() else None if doubtful else True
    report |= {"exists": True, "gpus": gpus, "cpus": kind.guest_cpus, "fits": fits}
    brings = (
        f"{gpus} × {accelerator}, so it needs a TERMINATE maintenance policy and a CUDA image"
        if gpus
        else "no GPUs"
    )
    short = ", ".join(f"{needs[each]:g} of {each.metric}" for each, room in rooms.items() if room is False)
    verdict = {
        True: "One more fits the quotas.",
        None: _NO_STANDARD_QUOTA if size.needs_reservation else "One more fits the quotas that are known.",
        False: f"One more does not fit: it needs {short}.",
    }
    report["notes"] += [
        f"{name} exists in {zone}. It has {kind.guest_cpus} vCPUs and {brings}.",
        verdict[fits],
    ]
    return list(needs)


def _cells(row: dict[str, Any]) -> list[str]:
    def mark(holder: dict[str, Any]) -> str:
        return f", {holder['state']}" if holder["state"] not in (None, "busy") else ""

    held = ", ".join(f"{each['name']} ({each['amount']:g}{mark(each)})" for each in row["holders"])
    figures = (
        "unknown" if value is None else "no limit" if value < 0 else f"{value:g}"
        for value in (row["usage"], row["limit"])
    )
    return [row["scope"], row["metric"], *figures, held or "-"]
