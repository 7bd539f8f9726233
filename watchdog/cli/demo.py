import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

import anyio
import click

from watchdog.cli import options, report, status
from watchdog.demo import past, story
from watchdog.demo.world import World
from watchdog.errors import WatchdogError

_SECONDS = 50


@click.command("demo")
@options.config
@click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Also write the fleet's page, with two made-up weeks of history.",
)
@click.pass_context
def command(context: click.Context, config_file: Path | None, html: Path | None) -> None:
    """Run the real daemon against a simulated fleet on loopback, for about 20 seconds.

    It uses no config, credentials or state of yours.
    """
    click.echo(story.INTRODUCTION)
    with tempfile.TemporaryDirectory(prefix="gpu-watchdog-demo-") as folder, World(Path(folder)) as world:
        story.set_up(world)
        if html:
            anyio.run(past.record, world.state_dir)
        deadline = time.monotonic() + _SECONDS
        log = world.folder / "daemon.log"
        daemon = world.start_daemon(log)
        try:
            for number in range(story.ALERTS + 1):
                if number == story.ALERTS:
                    story.resume_notebook(world)
                _print_message(world, number, daemon, log, deadline)
            if html:
                context.invoke(report.command, html=html, config_file=world.config_file)
        finally:
            daemon.terminate()
            daemon.wait()
        click.secho("$ gpu-watchdog status", bold=True)
        context.invoke(status.command, config_file=world.config_file)
    click.echo(f"\nIts page is {html}." if html else "\nFor its web page: gpu-watchdog demo --html demo.html")
    click.echo("All of that was simulated. To look at a real machine: gpu-watchdog scan user@host")


def _print_message(
    world: World, number: int, daemon: subprocess.Popen[bytes], log: Path, deadline: float
) -> None:
    while len(world.telegram.messages) <= number:
        if daemon.poll() is not None or time.monotonic() > deadline:
            click.echo(log.read_text()[-3000:], err=True)
            raise WatchdogError("the demo's daemon did not send all its alerts. Its log is above.")
        time.sleep(0.05)
    message = world.telegram.messages[number]
    click.secho(
        "Telegram, with sound:" if message.loud else "Telegram, silent:", fg="red" if message.loud else "blue"
    )
    click.echo(textwrap.indent(message.text, "  │ ") + "\n")
