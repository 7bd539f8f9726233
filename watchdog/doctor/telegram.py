"""The bot's token and each chat."""

import os
from contextlib import aclosing
from pathlib import Path
from typing import Any

from watchdog import clock
from watchdog.config.load import Config
from watchdog.config.secrets import TELEGRAM_TOKEN
from watchdog.doctor.findings import Findings
from watchdog.errors import WatchdogError
from watchdog.model import Alert, Kind, Workload
from watchdog.notify.markup import as_html
from watchdog.notify.telegram import Moved, Telegram
from watchdog.notify.wording import word
from watchdog.store.liveness import is_running
from watchdog.store.peek import Peek

_STEP = "telegram"


async def check(config: Config, findings: Findings, send_test: bool) -> None:
    table = config.settings.telegram
    if table is None:
        first = "" if os.environ.get(TELEGRAM_TOKEN.variable) else "get a token from @BotFather, "
        (findings.fail if send_test else findings.note)(
            _STEP,
            f"alerts go to the log alone. For a phone, {first}add a [telegram] table and run this again.",
        )
        return
    try:
        async with aclosing(Telegram(table.api_url, TELEGRAM_TOKEN.read(table.token_file))) as telegram:
            bot = f"@{(await telegram.call('getMe', {})).get('username')}"
            findings.ok(_STEP, f"the token is that of {bot}")
            if table.chat_id is None:
                findings.fail(_STEP, await _find_chats(telegram, bot))
                return
            for chat in dict.fromkeys((table.chat_id, *config.rules.chats)):
                await _check_chat(telegram, chat, findings, send_test)
            if table.commands:
                await _check_commands(telegram, config.settings.state_dir, findings)
    except WatchdogError as error:
        findings.fail(_STEP, str(error))


async def _check_commands(telegram: Telegram, state_dir: Path, findings: Findings) -> None:
    if is_running(state_dir):  # Then a poll of our own would be the conflict.
        with Peek(state_dir) as peek:
            if conflict := peek.conflict():
                raise WatchdogError(conflict)
    else:
        await telegram.call("getUpdates", {"timeout": 0})
    findings.ok(_STEP, "no other program was seen to take its buttons and commands")


async def _find_chats(telegram: Telegram, bot: str) -> str:
    # With no offset, this confirms no update, so it takes nothing from another program on the same bot.
    chats = {
        event["chat"]["id"]: _title(event["chat"])
        for update in await telegram.call("getUpdates", {"timeout": 0})
        for event in update.values()
        if isinstance(event, dict) and "chat" in event
    }
    if not chats:
        return f"there is no chat_id yet. Send /start to {bot}, or add it to a group, and run this again."
    choices = "; or ".join(f"chat_id = {chat} for {title}" for chat, title in chats.items())
    return f"there is no chat_id yet. Under [telegram], write {choices}"


async def _check_chat(telegram: Telegram, chat: int | str, findings: Findings, send_test: bool) -> None:
    step = f"{_STEP}, chat {chat}"
    try:
        findings.ok(step, f"the bot can see {_title(await telegram.call('getChat', {'chat_id': chat}))}")
        if send_test:
            await telegram.call(
                "sendMessage", {"chat_id": chat, "text": _sample_alert(), "parse_mode": "HTML"}
            )
            findings.ok(step, "sent a sample alert")
    except Moved as error:
        findings.note(step, str(error))
        await _check_chat(telegram, error.chat, findings, send_test)
    except WatchdogError as error:
        findings.fail(step, str(error))


def _title(chat: dict[str, Any]) -> str:
    name = chat.get("title") or chat.get("first_name") or chat.get("username") or chat.get("id")
    return f'"{name}" ({chat.get("type", "chat")})'


def _sample_alert() -> str:
    example = Workload(
        "", "", "", "example", "No real machine", gpu_count=8, gpu_type="H100", usd_per_hour=88.49
    )
    alert = Alert(Kind.ESCALATION, True, clock.now().epoch, example, 3720, 91.44, "upload", "cpu-phase")
    return as_html([["🧪 A test from gpu-watchdog doctor. A real alert looks like this:"], *word(alert)[:-1]])
