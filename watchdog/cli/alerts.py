import json
import math
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from watchdog.cli import options
from watchdog.cli.table import Cell, print_table
from watchdog.config.state_dir import state_dir
from watchdog.model.delivery import Delivery
from watchdog.store import alert_history
from watchdog.store.alert_history import Raised
from watchdog.store.liveness import is_running
from watchdog.store.reader import StateReader
from watchdog.text import clean, count, span, when
from watchdog.wording import alert_json
from watchdog.wording.batches import listed_names

_DAY = 86400


@click.command("alerts")
@options.config
@click.option("--active", is_flag=True, help="Only what is still open, each with its latest alert.")
@click.option(
    "--since",
    type=options.Duration(),
    help="Only this far back, such as 7d. Default: 24h, and whatever is open or undelivered.",
)
@options.as_json
def command(config_file: Path | None, active: bool, since: float | None, as_json: bool) -> None:
    """List the alerts that were raised, oldest first, and where each was delivered."""
    folder, now = state_dir(config_file), time.time()
    start = now - since if since is not None else math.inf if active else now - _DAY
    with StateReader(folder) as reader:
        history = alert_history.since(reader, start, with_outstanding=since is None)
    history = [each for each in history if each.active or not active]
    if as_json:
        click.echo("".join(json.dumps(_as_json(each)) + "\n" for each in history), nl=False)
        return
    if history:
        _print(history)
    elif active:
        click.echo("No alert" + when(since is not None, f" of the last {span(since or 0)}") + " is open.")
    else:
        click.echo(f"No alert was raised in the last {span(now - start)}.")
    if not is_running(folder):
        click.echo("No daemon is running, so this may be out of date, and nothing will be sent.")


def _as_json(raised: Raised) -> dict[str, Any]:
    deliveries = [
        {
            "destination": each.destination,
            "recipient": str(each.progress.recipient.channel) or None,
            "to_owner": each.progress.recipient.owner is not None,
            "status": each.progress.status,
            "time": each.progress.settled and int(each.progress.settled),
            "error": each.progress.error,
        }
        for each in raised.deliveries
    ]
    return alert_json.as_json(raised.alert) | {"active": raised.active, "deliveries": deliveries}


def _print(history: list[Raised]) -> None:
    names = listed_names([each.alert for each in history], job_ids=True)
    rows: list[list[Cell]] = [
        [
            datetime.fromtimestamp(alert.time, UTC).strftime("%Y-%m-%d %H:%M:%S"),
            name,
            alert.subject.owner or "-",
            (alert.kind + when(alert.resolves, f" ({alert.resolves})"), "red" if alert.loud else None),
            when(active, "open"),
            ", ".join(f"{_where(each)}: {each.progress.status}" for each in deliveries) or "the log alone",
        ]
        for (alert, deliveries, active), name in zip(history, names, strict=True)
    ]
    print_table(["TIME (UTC)", "WORKLOAD", "OWNER", "KIND", "STATE", "DELIVERY"], rows)
    click.echo(f"\n{count(len(history), 'alert')}, {sum(each.active for each in history)} open.")
    failed = (
        f"{_where(each)}, {each.progress.status}: {each.progress.error}"
        for raised in history
        for each in raised.deliveries
        if each.progress.error and each.progress.status != "superseded"
    )
    for line in dict.fromkeys(failed):
        click.echo(clean(line, 1000))


def _where(delivery: Delivery) -> str:
    recipient = delivery.progress.recipient
    return delivery.destination + when(recipient.channel, f" to {recipient.owner or recipient.channel}")
