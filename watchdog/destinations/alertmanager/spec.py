"""The `[[alertmanager]]` table. Its sender and its checks are imported only when they are used."""

from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field

from watchdog.config.filters import FilteredTable
from watchdog.config.load import Config
from watchdog.config.values import Url
from watchdog.destinations.spec import DestinationContext, DestinationSpec
from watchdog.findings import Findings

if TYPE_CHECKING:
    from watchdog.notify.destination import Destination

_STARTER = """\
[[alertmanager]]
url = "http://127.0.0.1:9093"   # or a list of every peer; never their load balancer
"""


class AlertmanagerTable(FilteredTable):
    """One Alertmanager, or the peers of one cluster."""

    section = "alertmanager"

    url: Annotated[
        tuple[Url, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
        Field(min_length=1),
    ]


def _open(table: AlertmanagerTable, context: DestinationContext) -> "Destination":
    from watchdog.destinations.alertmanager.sender import Alertmanager

    return Alertmanager(table, context)


async def _doctor(table: AlertmanagerTable, config: Config, findings: Findings, send_test: bool) -> None:
    from watchdog.destinations.alertmanager import doctor

    await doctor.check(table, findings, send_test)


SPEC = DestinationSpec(AlertmanagerTable, _open, _doctor, _STARTER)
