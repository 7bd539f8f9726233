import logging
import time
from pathlib import Path

import anyio
import click

from watchdog import logs
from watchdog.cli import fleet_table, options
from watchdog.collector.once import scan
from watchdog.config.load import Config
from watchdog.config.values import parse_target
from watchdog.lanes.hosts import HostTable
from watchdog.plugins import load_config


@click.command("scan")
@click.argument("hosts", nargs=-1)
@options.config
@options.as_json
def command(hosts: tuple[str, ...], config_file: Path | None, as_json: bool) -> None:
    """Discover and sample once, and print the fleet. Nothing is sent.

    With HOSTS (user@host:port, or ssh config aliases) only those are sampled, and no config is needed.
    Exits 1 if a lane could not be listed, or a host that is named here could not be read.
    """
    logs.configure("console", logging.WARNING)
    config = load_config(config_file, lanes=not hosts)
    lanes, workloads = anyio.run(scan, _only(config, hosts) if hosts else config)
    if hosts and (unread := [row["name"] for row in workloads if row["gpu_util"] is None]):
        lanes[0] |= {"ok": False, "error": f"{', '.join(sorted(unread))} could not be read."}
    fleet_table.show(
        time.time(), lanes, workloads, as_json=as_json, more={"reload_refused": None, "unused_runs": []}
    )
    if not all(lane["ok"] for lane in lanes):
        raise SystemExit(1)


def _only(config: Config, hosts: tuple[str, ...]) -> Config:
    known = {host.name: host for host in config.tables(HostTable)}
    for host in set(hosts) - known.keys():
        try:
            parse_target(host)
        except ValueError as error:
            raise click.UsageError(f"{host!r} {error}") from None
    tables = tuple(known.get(host) or HostTable(name=host) for host in dict.fromkeys(hosts))
    return config.only(tables)
