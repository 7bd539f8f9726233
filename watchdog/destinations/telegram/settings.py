"""The `[telegram]` table, and the keys that it adds to a rule."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from watchdog.config.filters import FilteredTable
from watchdog.config.load import Config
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

    @classmethod
    def mistakes_in_use(cls, key: str, table: dict[str, Any]) -> Iterator[str]:
        if "chat_id" not in table:
            yield f"{key}.chat_id is missing. `gpu-watchdog doctor` finds it for you."


def configured_chats(table: TelegramTable, config: Config) -> list[int | str]:
    """Returns the default chat, and then those that rules name."""
    chats = (table.chat_id, *(rule.layer.routing.get("chat_id") for rule in config.rules.rules))
    return [chat for chat in dict.fromkeys(chats) if chat is not None]
