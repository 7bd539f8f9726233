"""Checks the bot's token and each chat for `doctor`."""

from contextlib import aclosing
from pathlib import Path
from typing import Any

from watchdog import clock
from watchdog.config.load import Config
from watchdog.config.people import People, Person
from watchdog.destinations.telegram.api import BotApi, ChatRefused, Moved, NoTopic, in_topic
from watchdog.destinations.telegram.markup import html_fields
from watchdog.destinations.telegram.pace import Pace
from watchdog.destinations.telegram.settings import TOKEN, TelegramTable, configured_topics
from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.model.delivery import Channel
from watchdog.notify.destination import Misconfigured, Retryable
from watchdog.store.liveness import is_running
from watchdog.store.reader import StateReader
from watchdog.text import when
from watchdog.wording.alerts import example

_STEP = TelegramTable.section
# How Telegram refuses to say what the bot is in a chat, when it is nothing there.
_NO_MEMBER = ("member list is inaccessible", "not a member", "kicked")


async def check(table: TelegramTable, config: Config, findings: Findings, send_test: bool) -> None:
    async with aclosing(BotApi(table.api_url, TOKEN.read(table.token_file))) as api:
        bot = await api.call("getMe", {})
        name = f"@{bot.get('username')}"
        findings.ok(_STEP, f"the token is that of {name}")
        if table.chat_id is None:
            findings.fail(_STEP, await _find_chats(api, name))
            return
        chats = _ChatChecks(api, bot.get("id"), findings, send_test)
        for chat, topics in configured_topics(table, config).items():
            await chats.check(chat, topics, ring=chat == table.chat_id)
        for person in config.people:
            await chats.check_person(person)
        if remark := _about_people(table, config.people):
            findings.note(_STEP, remark)
        if table.commands:
            await _check_commands(api, table.title, config.settings.state_dir, findings)


def _about_people(table: TelegramTable, people: People) -> str | None:
    if people and not table.commands:
        return "with commands = false the bot does not answer /start, which is how a person learns their id."
    if people and not table.allowed_users and not any(each.admin and each.telegram for each in people):
        return "nobody may see or snooze the whole fleet from a chat. Give a [[person]] admin = true."
    return None


async def _check_commands(api: BotApi, name: str, state_dir: Path, findings: Findings) -> None:
    # Of two pollers, the one that was already waiting gets the error. So only the daemon can see a rival.
    if is_running(state_dir):
        with StateReader(state_dir) as reader:
            if conflict := reader.warnings().get(name):
                raise WatchdogError(conflict)
        findings.ok(_STEP, "the daemon has seen no other program take its buttons and commands")
    else:
        await api.call("getUpdates", {"timeout": 0})
        findings.note(
            _STEP,
            "no webhook takes its buttons and commands. Whether another program polls this bot "
            "shows only while the daemon runs; run this again then.",
        )


async def _find_chats(api: BotApi, bot: str) -> str:
    choices = {}
    # With no offset and no wait, this takes nothing from another program on the same bot, nor ends its poll.
    for update in await api.call("getUpdates", {"timeout": 0}):
        for event in (each for each in update.values() if isinstance(each, dict) and "chat" in each):
            chat, status = event["chat"], event.get("new_chat_member", {}).get("status")
            topic = when(
                event.get("is_topic_message"), f" and message_thread_id = {event.get('message_thread_id')}"
            )
            choices[chat["id"]] = f"chat_id = {chat['id']}{topic} for {_title(chat)}"
            if "migrate_to_chat_id" in event or status in ("left", "kicked"):
                del choices[chat["id"]]
    if not choices:
        return f"there is no chat_id yet. Send /start to {bot}, or add it to a group, and run this again."
    return f"there is no chat_id yet. Under [telegram], write {'; or '.join(choices.values())}"


class _ChatChecks:
    """Finds out whether the bot can write to a chat: from its rights there, and if asked, by writing."""

    def __init__(self, api: BotApi, bot_id: int, findings: Findings, send_test: bool) -> None:
        self._api = api
        self._bot_id = bot_id
        self._findings = findings
        self._send_test = send_test
        self._pace = Pace()
        self._tested: set[Channel] = set()

    async def check(self, chat: Channel, topics: list[int | None], *, ring: bool) -> None:
        step = f"{_STEP}, chat {chat}"
        try:
            about = await self._api.call("getChat", {"chat_id": chat})
            self._findings.ok(step, await self._access(about))
            if any(map(in_topic, topics)) and about.get("type") != "private" and not about.get("is_forum"):
                self._findings.note(step, "it has no topics, so message_thread_id does nothing.")
            for topic in topics if self._send_test else []:
                await self._send_sample(step, chat, topic, ring=ring and topic == topics[0])
        except Moved as error:
            self._findings.note(step, str(error))
            await self.check(error.chat, topics, ring=ring)
        except WatchdogError as error:
            self._findings.fail(step, str(error))

    async def check_person(self, person: Person) -> None:
        """One who cannot be reached is no failure of the set-up: the operators still get their alerts."""
        if not (chat := person.telegram):
            return
        step = f"{_STEP}, {person.owners[0] if person.owners else f'admin {chat}'}"
        try:
            self._findings.ok(step, await self._access(await self._api.call("getChat", {"chat_id": chat})))
            if self._send_test and person.owners and chat not in self._tested:
                await self._send_sample(step, chat, None, ring=False)
        except WatchdogError as error:
            self._findings.note(step, error.for_person if isinstance(error, ChatRefused) else str(error))

    async def _access(self, chat: dict[str, Any]) -> str:
        """Says what the bot can do in a chat. Seeing it proves little: anyone can see a public one."""
        seen = f"the bot can see {_title(chat)}" + when(
            not self._send_test, ". Only --send-test proves that it may write there"
        )
        if chat.get("type") == "private":
            return seen
        try:
            member = await self._api.call("getChatMember", {"chat_id": chat["id"], "user_id": self._bot_id})
        except (Moved, Retryable):
            raise
        except WatchdogError as error:
            if not any(sign in str(error) for sign in _NO_MEMBER):
                return seen
            member = {"status": "left"}
        if obstacle := _obstacle(chat, member):
            raise Misconfigured(f"the bot can see {_title(chat)}, but {obstacle}")
        return f"the bot may write in {_title(chat)}"

    async def _send_sample(self, step: str, chat: Channel, topic: int | None, *, ring: bool) -> None:
        fields = {"chat_id": chat, "disable_notification": not ring} | in_topic(topic)
        self._tested.add(chat)
        await self._pace.take_turn(chat)
        try:
            await self._api.call("sendMessage", fields | html_fields(example(clock.now().epoch)))
        except NoTopic as error:
            self._findings.fail(
                step, f"topic {topic or 'General'} is closed or gone. {error} Check message_thread_id."
            )
        else:
            where = when(topic, f" to topic {topic}") + when(not ring, ", without sound")
            self._findings.ok(step, f"sent a sample alert{where}")


def _obstacle(chat: dict[str, Any], member: dict[str, Any]) -> str | None:
    """Says what keeps a bot with this membership from writing, and the fix."""
    status = member.get("status")
    if chat.get("type") == "channel" and not member.get("can_post_messages"):
        return "may not post there. Make it an administrator of the channel, with the right to post."
    if status in ("left", "kicked") or member.get("is_member") is False:
        return "is not a member. Add it to the group."
    # An ordinary member has the rights that the group gives to everyone.
    rights = {"restricted": member, "member": chat.get("permissions", {})}.get(str(status), {})
    if rights.get("can_send_messages") is False:
        return "may not send messages there. Give it that right, or make it an administrator."
    return None


def _title(chat: dict[str, Any]) -> str:
    name = chat.get("title") or chat.get("first_name") or chat.get("username") or chat.get("id")
    return f'"{name}" ({chat.get("type", "chat")})'
