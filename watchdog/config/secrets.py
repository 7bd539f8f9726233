"""Secrets come from a file, the environment or a systemd credential, never from the config itself."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watchdog.config.file import decode
from watchdog.errors import WatchdogError
from watchdog.text import hide

# Tokens and keys are under 100 characters; this only keeps a wrong file from being read whole.
_LARGEST = 4096
_CREDENTIALS = (
    ("telegram_bot_token", "telegram", "token_file"),
    ("runpod_api_key", "runpod", "api_key_file"),
    ("gcp_credentials", "gcp", "credentials_file"),
    ("ssh_key", "ssh", "key_file"),
)


def add_credentials(raw: dict[str, Any], config_folder: Path) -> None:
    """Fills the config's empty file keys from the folder of systemd credentials.

    Outside systemd that is `credentials` beside the config, so `doctor` sees what the service sees.
    """
    folder = Path(os.environ.get("CREDENTIALS_DIRECTORY") or config_folder / "credentials")
    for name, section, key in _CREDENTIALS:
        try:
            # The unit passes an empty line for a credential that it was not given.
            usable = (folder / name).stat().st_size > 1 and not os.environ.get(name.upper(), "").strip()
        except OSError:
            usable = False
        if usable:
            tables = raw.setdefault(section, {}) if section == "ssh" else raw.get(section)
            for table in tables if isinstance(tables, list) else [tables]:
                if isinstance(table, dict):
                    table.setdefault(key, str(folder / name))


@dataclass(frozen=True)
class Secret:
    what: str
    key: str
    variable: str
    shape: str
    looks: str

    def read(self, file: Path | None) -> str:
        value, source = os.environ.get(self.variable, "").strip(), f"${self.variable}"
        if file:
            # The path is not shown: people paste the secret itself there.
            source = f"the file that {self.key} names"
            try:
                with file.open("rb") as stream:
                    value = decode(stream.read(_LARGEST), errors="replace").strip()
            except (OSError, ValueError) as error:
                why = getattr(error, "strerror", "not a path")
                raise WatchdogError(
                    f"{source} cannot be read ({why}). Give the path of a file with the {self.what}."
                ) from None
        elif not value:
            raise WatchdogError(
                f"there is no {self.what}. Set ${self.variable}, or name a file in {self.key}."
            )
        hide(value)
        if not re.fullmatch(self.shape, value, re.ASCII):
            raise WatchdogError(
                f"{source} does not hold a {self.what}. It should be {self.looks}, and no more."
            )
        return value


TELEGRAM_TOKEN = Secret(
    "bot token",
    "token_file",
    "TELEGRAM_BOT_TOKEN",
    r"\d+:[\w-]+",
    "digits, a colon and letters, from @BotFather",
)
RUNPOD_KEY = Secret("RunPod API key", "api_key_file", "RUNPOD_API_KEY", r"[!-~]+", "one word")
PROMETHEUS_TOKEN = Secret("token", "prometheus_token_file", "PROMETHEUS_TOKEN", r"[!-~]+", "one word")
