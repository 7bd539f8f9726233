"""Checks the bot's token and each chat for `doctor`."""

from contextlib import aclosing
from pathlib import Path
from typing import Any

from watchdog import clock
from watchdog.config.load import Config
from watchdog.destinations.telegram.api import BotApi, Moved
from watchdog.destinations.telegram.markup import as_html
from watchdog.destinations.telegram.settings import TOKEN, TelegramTable, configured_chats
from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.store.liveness import is_running
from watchdog.store.reader import StateReader
from watchdog.wording.alerts import example

_STEP = TelegramTable.section


async def check(table: TelegramTable, config: Config, findings: Findings, send_test: bool) -> None:
    async with aclosing(BotApi(table.api_url, TOKEN.read(table.token_file))) as api:
        bot = f"@{(await api.call('getMe', {})).get('username')}"
        findings.ok(_STEP, f"the token is that of {bot}")
        if table.chat_id is None:
            findings.fail(_STEP, await _find_chats(api, bot))
            return
        for chat in configured_chats(table, config):
            await _check_chat(api, chat, findings, send_test)
        if table.commands:
            await _check_commands(api, config.settings.state_dir, findings)


async def _check_commands(api: BotApi, state_dir: Path, findings: Findings) -> None:
    if is_running(state_dir):  # Then a poll of our own would be the conflict.
        with StateReader(state_dir) as reader:
            if conflict := reader.warnings().get(TelegramTable.section):
                raise WatchdogError(conflict)
    else:
        await api.call("getUpdates", {"timeout": 0})
    findings.ok(_STEP, "no other program was seen to take its buttons and commands")


async def _find_chats(api: BotApi, bot: str) -> str:
    # With no offset, this confirms no update, so it takes nothing from another program on the same bot.
    chats = {
        event["chat"]["id"]: _title(event["chat"])
        for update in await api.call("getUpdates", {"timeout": 0})
        for event in update.values()
        if isinstance(event, dict) and "chat" in event
    }
    if not chats:
        return f"there is no chat_id yet. Send /start to {bot}, or add it to a group, and run this again."
    choices = "; or ".join(f"chat_id = {chat} for {title}" for chat, title in chats.items())
    return f"there is no chat_id yet. Under [telegram], write {choices}"


async def _check_chat(api: BotApi, chat: int | str, findings: Findings, send_test: bool) -> None:
    step = f"{_STEP}, chat {chat}"
    try:
        findings.ok(step, f"the bot can see {_title(await api.call('getChat', {'chat_id': chat}))}")
        if send_test:
            await api.call(
                "sendMessage",
                {"chat_id": chat, "text": as_html(example(clock.now().epoch)), "parse_mode": "HTML"},
            )
            findings.ok(step, "sent a sample alert")
    except Moved as error:
        findings.note(step, str(error))
        await _check_chat(api, error.chat, findings, send_test)
    except WatchdogError as error:
        findings.fail(step, str(error))


def _title(chat: dict[str, Any]) -> str:
    name = chat.get("title") or chat.get("first_name") or chat.get("username") or chat.get("id")
    return f'"{name}" ({chat.get("type", "chat")})'
