import click

from watchdog.transport.shell import script


@click.command("probe-script")
def command() -> None:
    """Print the script that is all the daemon runs on a machine, to restrict an SSH key to it.

    \b
    Save it on the machine, and start the key's line in authorized_keys with:
    restrict,command="sh /usr/local/lib/gpu-watchdog-probe"
    """
    click.echo(script(), nl=False)
