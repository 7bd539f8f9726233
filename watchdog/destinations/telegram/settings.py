"""The `[telegram]` table, and the keys that it adds to a rule."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from watchdog.config.cross_keys import tables_in
from watchdog.config.filters import FilteredTable
from watchdog.config.load import Config
from watchdog.config.people import Person
from watchdog.config.schema import AudienceTable, Table
from watchdog.config.secrets import Secret
from watchdog.config.values import AnyPath, Url

TOKEN = Secret(
    "bot token",
    "token_file",
    "TELEGRAM_BOT_TOKEN",
    r"\d+:[\w-]+",
    "digits, a colon and letters, from @BotFather",
)


def _chat(value: object) -> int | str:
    text = str(value).strip()
    if re.fullmatch(r"-?[0-9]{1,18}", text) and int(text):
        return int(text)
    if re.fullmatch(r"@\w{4,}", text):
        return text
    raise ValueError('is not a chat id. Write its number, such as -1001234567890, or "@channelname".')


def _user(value: object) -> int | str:
    try:
        return _chat(value)
    except ValueError:
        raise ValueError('is not a Telegram user. Write their numeric id, or their "@username".') from None


class ChatKeys(Table):
    """Where messages go: by default under `[telegram]`, and for some workloads in a rule."""

    chat_id: Annotated[int | str, BeforeValidator(_chat)] | None = None
    message_thread_id: Annotated[int, Field(gt=0)] | None = None


class TelegramTable(FilteredTable, AudienceTable, ChatKeys):
    """One bot, and its default chat."""

    section = "telegram"
    repeats = False
    secret = TOKEN
    rule_keys = ChatKeys

    token_file: AnyPath | None = None
    api_url: Url = "https://api.telegram.org"
    commands: bool = False
    allowed_users: tuple[Annotated[int | str, BeforeValidator(_user)], ...] = ()

    def owner_channel(
        self, owner: str, person: Person | None, routing: Mapping[str, int | str]
    ) -> int | None:
        own = person.telegram if person else None
        return None if own == chat_and_topic(self, routing)[0] else own

    @classmethod
    def mistakes(cls, key: str, table: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
        yield from super().mistakes(key, table, config)
        # The id decides whose workloads a command may touch.
        ids: dict[str, str] = {}
        for name, person in tables_in(config, "person"):
            if (
                "telegram" in person
                and (first := ids.setdefault(str(person["telegram"]).strip(), name)) != name
            ):
                yield f"{name}.telegram is the same as in {first}. List all of one person's names in one table."

    @classmethod
    def mistakes_in_use(cls, key: str, table: dict[str, Any]) -> Iterator[str]:
        if "chat_id" not in table:
            yield f"{key}.chat_id is missing. `gpu-watchdog doctor` finds it for you."


def chat_and_topic(table: TelegramTable, routing: Mapping[str, int | str]) -> tuple[int | str, int | None]:
    """Returns where a rule's keys lead. A topic belongs to its chat, so another chat does not inherit it."""
    topic = int(routing.get("message_thread_id", 0)) or None
    if "chat_id" in routing:
        return routing["chat_id"], topic
    return table.chat_id or 0, topic or table.message_thread_id


def configured_topics(table: TelegramTable, config: Config) -> dict[int | str, list[int | None]]:
    """Returns the default chat and then those that rules name, each with the topics that are used in it."""
    routings = ({}, *(rule.layer.routing for rule in config.rules.rules))
    found: dict[int | str, list[int | None]] = {}
    for chat, topic in dict.fromkeys(chat_and_topic(table, routing) for routing in routings):
        found.setdefault(chat, []).append(topic)
    return found
