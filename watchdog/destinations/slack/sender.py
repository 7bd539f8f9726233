"""Slack as the dispatcher sees it: an incoming webhook, or a bot, which can also reply and edit."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from watchdog.config.people import People
from watchdog.destinations.posting import Poster
from watchdog.destinations.slack import markup
from watchdog.destinations.slack.errors import EarlierMessageGone, refusal
from watchdog.destinations.slack.spec import TOKEN, URL, SlackTable
from watchdog.model.delivery import Channel, Receipt
from watchdog.notify.destination import Address, Outgoing, Undeliverable
from watchdog.notify.pace import Pace
from watchdog.text import when

_SECONDS = 20
# Slack takes one message a second in a channel, and 50 edits a minute in all. Each has a margin for jitter.
POST_GAP_SECONDS = 1.05
EDIT_GAP_SECONDS = 1.25


class _Sender:
    """What both ways share: the pace of each channel, and whom a message mentions."""

    def __init__(self, table: SlackTable, people: People, url: str) -> None:
        self.poster = Poster("Slack", url, _SECONDS)
        self._table = table
        self._people = people
        self._paces: dict[Channel, Pace] = defaultdict(lambda: Pace(POST_GAP_SECONDS))

    def address(self, routing: Mapping[str, int | str]) -> Address:
        return Address(self._table.channel or self._table.title)

    async def ready(self, channel: Channel) -> None:
        await self._paces[channel].ready()

    def _fields(self, outgoing: Outgoing) -> dict[str, Any]:
        # Slack has no silent message. What gets someone's attention is the mention.
        persons = () if outgoing.muted else map(self._people.of, outgoing.mentions)
        members = dict.fromkeys(person.slack for person in persons if person and person.slack)
        return markup.fields(outgoing.message, list(members))


class IncomingWebhook(_Sender):
    """Posts to the one channel that its address stands for."""

    def __init__(self, table: SlackTable, people: People) -> None:
        super().__init__(table, people, table.url or URL.read(table.url_file))

    async def send(self, outgoing: Outgoing) -> Receipt:
        await self._paces[outgoing.address.channel].take_turn()
        reply = await self.poster.post(json.dumps(self._fields(outgoing)).encode())
        # Any 2xx will do, for Slack's look-alikes. But its other addresses refuse with 200.
        if not reply.ok or reply.json().get("ok") is False:
            raise refusal(reply, "url" if self._table.url else URL.key)
        return Receipt(outgoing.address.channel)


class Bot(_Sender):
    """Posts to a channel and to owners.

    A message's id has three parts: its conversation and its `ts`, which an edit needs, and the `ts` of its
    thread, which a reply needs. The last two differ for a message that is itself a reply.
    """

    def __init__(self, table: SlackTable, people: People) -> None:
        self._headers = {"Authorization": f"Bearer {TOKEN.read(table.token_file)}"}
        self._edits = Pace(EDIT_GAP_SECONDS)
        root = table.api_url.rstrip("/")
        super().__init__(table, people, root + when(not urlsplit(root).path, "/api"))

    async def send(self, outgoing: Outgoing) -> Receipt:
        channel = outgoing.address.channel
        fields = self._fields(outgoing) | {"channel": channel}
        thread: dict[str, Any] = {}
        if outgoing.reply_to:
            root = str(outgoing.reply_to.message_id).split("/")[-1]
            thread = {"thread_ts": root, "reply_broadcast": outgoing.alerts[0].loud}
        try:
            sent = await self._post(channel, fields | thread)
        except EarlierMessageGone:
            sent, thread = await self._post(channel, fields), {}
        return Receipt(
            channel, f"{sent.get('channel')}/{sent.get('ts')}/{thread.get('thread_ts', sent.get('ts'))}"
        )

    async def edit(self, receipt: Receipt, outgoing: Outgoing) -> bool:
        await self._edits.take_turn()
        conversation, ts, _ = str(receipt.message_id).split("/")
        text = self._fields(outgoing)["text"]
        try:
            await self.call("chat.update", {"channel": conversation, "ts": ts, "text": text, "parse": "none"})
        except (EarlierMessageGone, Undeliverable):
            return False
        return True

    async def call(self, method: str, fields: dict[str, Any]) -> dict[str, Any]:
        reply = await self.poster.post(json.dumps(fields).encode(), f"/{method}", self._headers)
        if not reply.ok or (answer := reply.json()).get("ok") is not True:
            raise refusal(reply, "api_url")
        return answer

    async def _post(self, channel: Channel, fields: dict[str, Any]) -> dict[str, Any]:
        await self._paces[channel].take_turn()
        return await self.call("chat.postMessage", fields)


def sender_for(table: SlackTable, people: People) -> Bot | IncomingWebhook:
    return Bot(table, people) if table.channel else IncomingWebhook(table, people)
