import os
import signal
from pathlib import Path

import click

from watchdog.cli import options
from watchdog.errors import ConfigError, WatchdogError


@click.command("run")
@options.config
@click.option(
    "--log-format",
    type=click.Choice(("auto", "json", "journal", "console")),
    default="auto",
    help="auto is journal under systemd, console on a terminal, and json elsewhere.",
)
def command(config_file: Path | None, log_format: str) -> None:
    """Watch the fleet and send alerts, until SIGTERM or Ctrl-C. SIGHUP reloads the config."""
    # The imports take a second, and there is nothing to save yet.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    import anyio
    import structlog

    from watchdog import logs
    from watchdog.daemon.app import serve
    from watchdog.plugins import load_config

    in_journal = logs.configure(log_format, never_wait=True) == "journal"

    async def serve_and_exit() -> None:
        await serve(load_config(config_file, lanes=True, destinations=True))
        # All is saved. An orderly exit would wait for threads that are stuck on a name server.
        logs.drain()
        os._exit(0)

    try:
        anyio.run(serve_and_exit)
    except (ConfigError, WatchdogError) as error:
        if not in_journal:
            raise
        # A plain line would get the priority "info", and `journalctl -p warning` would hide it.
        for line in str(error).splitlines():
            structlog.get_logger().error(line)
        raise SystemExit(2 if isinstance(error, ConfigError) else 1) from None
    finally:
        logs.drain()
