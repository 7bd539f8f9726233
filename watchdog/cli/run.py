import os
import signal
import sys
from pathlib import Path

import click

from watchdog.cli import options


@click.command("run")
@options.config
@click.option(
    "--log-format",
    type=click.Choice(("auto", "json", "journal", "console")),
    default="auto",
    help="auto is journal under systemd, console on a terminal, and json elsewhere.",
)
def command(config_file: Path | None, log_format: str) -> None:
    """Watch the fleet and send alerts, until SIGTERM or Ctrl-C."""
    # The imports take a second, and there is nothing to save yet.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    import anyio

    from watchdog import logs
    from watchdog.config.load import load
    from watchdog.daemon.app import serve

    logs.configure(log_format)
    config = load(config_file, lanes=True, telegram=True)

    async def serve_and_exit() -> None:
        await serve(config)
        # All is saved. An orderly exit would wait for threads that are stuck on a name server.
        sys.stderr.flush()
        os._exit(0)

    anyio.run(serve_and_exit)
