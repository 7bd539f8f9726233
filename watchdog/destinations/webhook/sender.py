"""Posts each alert as an event, signed as Standard Webhooks specifies."""

import base64
import hmac
import json
from datetime import UTC, datetime

from watchdog import clock
from watchdog.config.optional_secrets import is_given
from watchdog.destinations.posting import Poster
from watchdog.destinations.webhook.spec import SIGNING_SECRET, URL, WebhookTable
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Receipt
from watchdog.notify.destination import Grouping, Outgoing
from watchdog.notify.pace import Pace
from watchdog.text import when
from watchdog.wording.alert_json import as_json

_SECONDS = 20
# Twenty events a second clear the backlog of a large fleet within a minute.
_GAP_SECONDS = 0.05


class Webhook:
    """A destination that gets every alert singly, in order."""

    grouping = Grouping.NONE

    def __init__(self, table: WebhookTable) -> None:
        signed = is_given(SIGNING_SECRET, dict(table))
        self.key = _key(SIGNING_SECRET.read(table.secret_file)) if signed else None
        self._url_key = "url" if table.url else URL.key
        self._pace = Pace(_GAP_SECONDS)
        service = "The webhook" + when(table.name, f" {table.name}")
        self.poster = Poster(service, table.url or URL.read(table.url_file), _SECONDS)

    async def send(self, outgoing: Outgoing) -> Receipt:
        [alert] = outgoing.alerts
        await self.post("alert.resolved" if alert.kind is Kind.RESOLVED else "alert.raised", alert)
        return Receipt(outgoing.address.channel)

    async def post(self, type_: str, alert: Alert) -> None:
        await self._pace.take_turn()
        happened = datetime.fromtimestamp(alert.time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        body = json.dumps({"type": type_, "timestamp": happened, "data": as_json(alert)}).encode()
        # Receivers refuse an old signature, so each try is signed anew.
        now = str(int(clock.now().epoch))
        headers = {"webhook-id": alert.id, "webhook-timestamp": now}
        if self.key:
            digest = hmac.digest(self.key, f"{alert.id}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
        if not (reply := await self.poster.post(body, headers=headers)).ok:
            raise reply.error(self.poster.service, self._url_key, self._fix(reply.status))

    def _fix(self, status: int) -> str:
        if status == 410:
            return f"It wants no more events. Change {self._url_key}, or remove the table."
        if status in (400, 401, 403):
            return (
                "Check that it has the same signing secret." if self.key else "It may want secret_file set."
            )
        return ""


def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix("whsec_").rstrip("=") + "==")
