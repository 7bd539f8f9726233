import logging
from pathlib import Path

import anyio
import click

from watchdog import logs
from watchdog.cli import options
from watchdog.doctor.credentials import note_missing_credentials
from watchdog.doctor.steps import examine
from watchdog.errors import ConfigError
from watchdog.findings import Findings, Grade
from watchdog.plugins import load_config
from watchdog.text import clean, count, when

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


def _show(grade: Grade, step: str, text: str) -> None:
    click.echo(f"{click.style(f'{grade:4}', fg=_COLOURS[grade])}  {clean(step)}: {clean(text, 1500)}")


@click.command("doctor")
@options.config
@click.option("--send-test", is_flag=True, help="Also send a sample alert to each destination.")
def command(config_file: Path | None, send_test: bool) -> None:
    """Check the set-up step by step, and give the fix for each failure. Exits 1 if a step failed."""
    logs.configure("console", logging.ERROR)
    findings = Findings(_show)
    try:
        note_missing_credentials(config_file, findings)
        # Files and secrets are checked in their own steps, so that a missing one hides nothing else.
        config = load_config(config_file, required=True)
    except ConfigError as error:
        for mistake in error.mistakes:
            findings.fail("config", mistake)
        raise SystemExit(2) from None
    anyio.run(examine, config, findings, send_test)
    if findings.failures:
        click.echo(f"\n{count(findings.failures, 'step')} failed.")
        raise SystemExit(1)
    untried = config.destinations and not send_test
    click.echo("\nAll is well." + when(untried, " To see an alert arrive, add --send-test."))
