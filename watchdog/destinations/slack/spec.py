"""The `[[slack]]` table. Its senders and its checks are imported only when they are used."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from watchdog.config.filters import FilteredTable
from watchdog.config.load import Config
from watchdog.config.optional_secrets import SecretUrl, is_given
from watchdog.config.people import Person
from watchdog.config.schema import AudienceTable
from watchdog.config.secrets import Secret
from watchdog.config.values import AnyPath, Line, Url
from watchdog.destinations.spec import DestinationContext, DestinationSpec
from watchdog.findings import Findings

if TYPE_CHECKING:
    from watchdog.notify.destination import Destination

URL = SecretUrl.named("SLACK_WEBHOOK_URL")
TOKEN = Secret("bot token", "token_file", "SLACK_BOT_TOKEN", r"xox[\w.-]+", "one word that starts with xoxb-")

_STARTER = """\
[[slack]]                       # an incoming webhook's address comes from $SLACK_WEBHOOK_URL, or url_file
#channel = "C0123456789"        # or a bot posts here, with threads: $SLACK_BOT_TOKEN, or token_file
"""


class SlackTable(FilteredTable, AudienceTable):
    """A bot if there is a `channel`, and otherwise an incoming webhook."""

    section = "slack"
    credentials = tuple((each.variable.lower(), each.key) for each in (URL, TOKEN))

    url: Url | None = None
    url_file: AnyPath | None = None
    token_file: AnyPath | None = None
    channel: Line | None = None
    api_url: Url = "https://slack.com/api"

    def owner_channel(
        self, owner: str, person: Person | None, routing: Mapping[str, int | str]
    ) -> str | None:
        return person.slack if person and self.channel and person.slack != self.channel else None

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        yield from super().mistakes(key, table, config)
        if "channel" in table and ("url" in table or ("url_file" in table and not is_given(TOKEN, table))):
            yield f"{key}.channel is for a bot, and an incoming webhook has its own. Remove one or the other."

    @classmethod
    def mistakes_in_use(cls, key: str, table: dict[str, Any]) -> Iterator[str]:
        if _lacks_channel(table):
            yield f'{key}.channel is missing, and a bot needs it. Add its id, like "C0123456789".'

    @classmethod
    def secrets_in_use(cls, table: dict[str, Any]) -> Iterator[Secret]:
        if "channel" in table:
            yield TOKEN
        elif "url" not in table and not _lacks_channel(table):
            yield URL


def _lacks_channel(table: dict[str, Any]) -> bool:
    return is_given(TOKEN, table) and not (table.keys() & {"channel", "url"} or is_given(URL, table))


def _open(table: SlackTable, context: DestinationContext) -> "Destination":
    from watchdog.destinations.slack.sender import sender_for

    sender = sender_for(table, context.config.people)
    context.stack.push_async_callback(sender.poster.aclose)
    return sender


async def _doctor(table: SlackTable, config: Config, findings: Findings, send_test: bool) -> None:
    from watchdog.destinations.slack import doctor

    await doctor.check(table, config, findings, send_test)


SPEC = DestinationSpec(SlackTable, _open, _doctor, _STARTER)
