"""Registers Telegram. Its sender and its checks are imported only when they are used."""

import os
from typing import TYPE_CHECKING

from watchdog.config.load import Config
from watchdog.destinations.spec import DestinationContext, DestinationSpec
from watchdog.destinations.telegram.settings import TOKEN, TelegramTable
from watchdog.findings import Findings
from watchdog.text import when

if TYPE_CHECKING:
    from watchdog.notify.destination import Destination

_STARTER = """\
[telegram]                      # the token comes from $TELEGRAM_BOT_TOKEN, or credentials/telegram_bot_token
#chat_id = -1001234567890       # `gpu-watchdog doctor` finds yours
#commands = true                # buttons under alerts, and /status. The bot must be the watchdog's alone
#digest = "weekly"              # or "daily": the spend, the waste and its trend
#time_zone = "Europe/Berlin"    # for the digest and for charts. The default is UTC
"""


def _open(table: TelegramTable, context: DestinationContext) -> "Destination":
    from watchdog.destinations.telegram.sender import TelegramSender

    return TelegramSender(table, context)


async def _doctor(table: TelegramTable, config: Config, findings: Findings, send_test: bool) -> None:
    from watchdog.destinations.telegram import doctor

    await doctor.check(table, config, findings, send_test)


def _suggestion() -> str:
    first = when(not os.environ.get(TOKEN.variable), "get a token from @BotFather, ")
    return f"For a phone, {first}add a [telegram] table"


SPEC = DestinationSpec(TelegramTable, _open, _doctor, _STARTER, _suggestion)
