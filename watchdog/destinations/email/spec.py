"""The `[[email]]` table. Its sender and its checks are imported only when they are used."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from watchdog.config.filters import FilteredTable
from watchdog.config.load import Config
from watchdog.config.people import Person
from watchdog.config.schema import AudienceTable
from watchdog.config.secrets import Secret
from watchdog.config.values import AnyPath, Line
from watchdog.destinations.email import addresses
from watchdog.destinations.spec import DestinationContext, DestinationSpec
from watchdog.findings import Findings

if TYPE_CHECKING:
    from watchdog.notify.destination import Destination

PASSWORD = Secret("password", "password_file", "SMTP_PASSWORD", r"[^\r\n\0]+", "one line")
Tls = Literal["starttls", "tls", "none"]
PORTS: dict[Tls, int] = {"starttls": 587, "tls": 465, "none": 25}

_STARTER = """\
[[email]]
host = "smtp.example.org"       # STARTTLS on port 587; `tls` and `port` change that
from = "gpus@example.org"
to = ["ops@example.org"]
#user = "gpus"                  # the password comes from $SMTP_PASSWORD, or password_file
#owner_address = "{owner}@example.org"  # also writes to each workload's owner
"""


def _host(text: str) -> str:
    if not re.fullmatch(
        r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", text.strip()
    ):
        raise ValueError(
            'is not a host. Write only its name, like "smtp.example.org"; port is a key of its own.'
        )
    return text.strip()


class EmailTable(FilteredTable, AudienceTable):
    """One mail server, and whom to write to through it."""

    section = "email"
    credentials = ((PASSWORD.variable.lower(), PASSWORD.key),)

    host: Annotated[str, AfterValidator(_host)]
    port: Annotated[int, Field(gt=0, lt=65536)] | None = None
    tls: Tls | None = None
    ca_file: AnyPath | None = None
    user: Line | None = None
    password_file: AnyPath | None = None
    sender: addresses.Mailbox = Field(alias="from")
    reply_to: addresses.Mailbox | None = None
    to: addresses.Recipients = ()
    owner_address: addresses.Template | None = None

    @property
    def tls_mode(self) -> Tls:
        return self.tls or ("tls" if self.port == PORTS["tls"] else "starttls")

    def operator_channels(self) -> Sequence[str]:
        return list({address.lower(): address for address in self.to}.values())

    def owner_channel(
        self, owner: str, person: Person | None, routing: Mapping[str, int | str]
    ) -> str | None:
        address = (person and person.email) or (
            self.owner_address and addresses.of_owner(self.owner_address, owner)
        )
        return address if address and address.lower() not in map(str.lower, self.to) else None

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        yield from super().mistakes(key, table, config)
        if not (table.get("to") or "owner_address" in table or "person" in config):
            yield f'{key}.to is missing. Add the operators, like ["ops@example.org"], or an owner_address.'
        if "user" in table and table.get("tls") == "none":
            yield f'{key}.tls = "none" would send the password in the clear. Remove it, or remove user.'

    @classmethod
    def secrets_in_use(cls, table: dict[str, Any]) -> Iterator[Secret]:
        if "user" in table:
            yield PASSWORD


def _open(table: EmailTable, context: DestinationContext) -> "Destination":
    from watchdog.destinations.email.sender import Mailer

    return Mailer(table)


async def _doctor(table: EmailTable, config: Config, findings: Findings, send_test: bool) -> None:
    from watchdog.destinations.email import doctor

    await doctor.check(table, findings, send_test)


SPEC = DestinationSpec(EmailTable, _open, _doctor, _STARTER)
