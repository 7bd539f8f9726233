"""The `[[webhook]]` table. Its sender and its checks are imported only when they are used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from watchdog.config.filters import FilteredTable
from watchdog.config.load import Config
from watchdog.config.optional_secrets import SecretUrl, is_given
from watchdog.config.secrets import Secret
from watchdog.config.values import AnyPath, Url
from watchdog.destinations.spec import DestinationContext, DestinationSpec
from watchdog.findings import Findings

if TYPE_CHECKING:
    from watchdog.notify.destination import Destination

URL = SecretUrl.named("ALERT_WEBHOOK_URL")
SIGNING_SECRET = Secret(
    "signing secret",
    "secret_file",
    "ALERT_WEBHOOK_SECRET",
    # Libraries decode a mistyped secret to a tiny key without a word, so at least 24 bytes are asked for.
    r"(?:whsec_)?(?:[A-Za-z0-9+/]{4}){8,}(?:[A-Za-z0-9+/]{2}(?:==)?|[A-Za-z0-9+/]{3}=?)?",
    "whsec_ and the output of `openssl rand -base64 32`",
)

_STARTER = """\
[[webhook]]
url = "https://example.org/gpu-alerts"  # or url_file, if the address is a secret
#secret_file = "webhook_secret"         # signs each event: whsec_ and the output of `openssl rand -base64 32`
"""


class WebhookTable(FilteredTable):
    """One address that gets every alert as JSON."""

    section = "webhook"
    credentials = tuple((each.variable.lower(), each.key) for each in (URL, SIGNING_SECRET))

    url: Url | None = None
    url_file: AnyPath | None = None
    secret_file: AnyPath | None = None

    @classmethod
    def secrets_in_use(cls, table: dict[str, Any]) -> Iterator[Secret]:
        if "url" not in table:
            yield URL
        if is_given(SIGNING_SECRET, table):
            yield SIGNING_SECRET


def _open(table: WebhookTable, context: DestinationContext) -> "Destination":
    from watchdog.destinations.webhook.sender import Webhook

    webhook = Webhook(table)
    context.stack.push_async_callback(webhook.poster.aclose)
    return webhook


async def _doctor(table: WebhookTable, config: Config, findings: Findings, send_test: bool) -> None:
    from watchdog.destinations.webhook import doctor

    await doctor.check(table, findings, send_test)


SPEC = DestinationSpec(WebhookTable, _open, _doctor, _STARTER)
