"""Secrets come from a file, the environment or a systemd credential, never from the config itself."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from watchdog.config.file import decode
from watchdog.errors import WatchdogError
from watchdog.text import hide

# Tokens and keys are under 100 characters; this only keeps a wrong file from being read whole.
_LARGEST = 4096


def credential(name: str) -> Path | None:
    """The systemd credential of this name, if the unit was given a non-empty one."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    path = Path(folder or "") / name
    return path if folder and path.is_file() and path.stat().st_size > 1 else None


@dataclass(frozen=True)
class Secret:
    what: str
    key: str
    variable: str
    shape: str
    looks: str

    def read(self, file: Path | None) -> str:
        value, source = os.environ.get(self.variable, "").strip(), f"${self.variable}"
        if file := file or (None if value else credential(self.variable.lower())):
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
