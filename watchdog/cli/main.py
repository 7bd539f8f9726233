"""The `gpu-watchdog` command. A command's module is imported only when it runs, so `--help` is instant."""

import importlib
import io
import sys
from typing import Any

import click

from watchdog.errors import ConfigError, WatchdogError

COMMANDS = {
    "run": "Watch the fleet and send alerts, until told to end.",
    "scan": "Discover and sample once, and print the fleet.",
    "status": "Print the fleet as the daemon last saw it.",
    "explain": "Say why a workload did or did not alert, and what is next.",
    "alerts": "List what is open and what was sent, and where to.",
    "snooze": "Silence a workload for a time.",
    "report": "Print what was spent and wasted, or write it as a page.",
    "replay": "Run recorded samples through a policy.",
    "capacity": "Show who holds and who waits for a cluster's GPUs.",
    "triage": "Say what became of a detached GCP run.",
    "quota": "Show GCP quotas, and the VMs that hold them.",
    "backup": "Write a consistent copy of the state.",
    "probe-script": "Print the probe, to restrict an SSH key to it.",
    "forget-key": "Drop a machine's pinned SSH host key.",
    "init": "Write a short starter config.",
    "doctor": "Check the set-up, and give the fix for each failure.",
    "health": "Check the running daemon.",
    "demo": "Run the daemon against a simulated fleet.",
}


class _Commands(click.Group):
    """Finds each command by its name, and turns our errors into exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"watchdog.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # Not every terminal has × and emoji.
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            click.echo(str(error), err=True)
            ctx.exit(2)
        except WatchdogError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(
    package_name="gpu-idle-watchdog", prog_name="gpu-watchdog", message="%(prog)s %(version)s"
)
def main() -> None:
    """Finds idle GPUs and tells you. It only reads: it cannot change anything that it watches."""
