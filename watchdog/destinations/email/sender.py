"""Writes one mail to each recipient for all that a sweep raised."""

import hashlib
from datetime import datetime
from email.message import EmailMessage
from email.policy import SMTP

import anyio

from watchdog import clock
from watchdog.destinations.email import addresses
from watchdog.destinations.email.relay import Relay
from watchdog.destinations.email.spec import EmailTable
from watchdog.model.delivery import Receipt
from watchdog.notify.destination import Grouping, Outgoing
from watchdog.notify.pace import Pace
from watchdog.text import clean
from watchdog.wording.message import plain_text

# Mail servers limit a client's connections, Microsoft's to three, and how fast it opens them.
_CONNECTIONS = 2
GAP_SECONDS = 0.2
# Mail readers look only at the first and the last few.
_MOST_REFERENCES = 20
_WHY_YOU = "You get this from gpu-watchdog as the owner of these GPUs. It cannot stop or change anything."


class Mailer:
    """A destination whose channels are addresses. A message's id is its Message-ID."""

    grouping = Grouping.SWEEPS

    def __init__(self, table: EmailTable) -> None:
        self.relay = Relay(table)
        self._table = table
        self._connections = anyio.CapacityLimiter(_CONNECTIONS)
        self._pace = Pace(GAP_SECONDS)

    async def send(self, outgoing: Outgoing) -> Receipt:
        recipient = str(outgoing.address.channel)
        # A second try has the same id, by which mail readers drop a duplicate.
        told = " ".join([recipient, *sorted(alert.id for alert in outgoing.alerts)])
        message_id = f"<{hashlib.sha256(told.encode()).hexdigest()[:24]}@{self.relay.sender.domain}>"
        mail = self._mail(outgoing, message_id).as_bytes()
        async with self._connections:
            await self._pace.take_turn()
            async with self.relay.session() as smtp:
                await smtp.sendmail(self.relay.sender.addr_spec, [recipient], mail)
        return Receipt(recipient, message_id)

    def _mail(self, outgoing: Outgoing, message_id: str) -> EmailMessage:
        mail, table = EmailMessage(SMTP), self._table
        mail["From"], mail["To"] = self.relay.sender, str(outgoing.address.channel)
        if table.reply_to:
            mail["Reply-To"] = addresses.parse(table.reply_to)
        # The library would decode an encoded word in a job's name, and with it any line break inside.
        mail["Subject"] = clean(outgoing.message.headline).replace("=?", "= ?")
        mail["Date"] = datetime.fromtimestamp(clock.now().epoch, table.zone)
        mail["Message-ID"] = message_id
        mail["Auto-Submitted"] = "auto-generated"
        if outgoing.sound:
            mail["Importance"] = "high"
        if earlier := [str(each.message_id) for each in outgoing.threads[:_MOST_REFERENCES]]:
            mail["In-Reply-To"], mail["References"] = earlier[0], " ".join(reversed(earlier))
        lines = [line.rstrip() for line in plain_text(outgoing.message).split("\n")]
        lines += ["", "-- ", _WHY_YOU] if outgoing.to_owner else []
        mail.set_content("\n".join(lines), cte="quoted-printable")
        return mail
