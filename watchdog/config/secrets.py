"""Secrets come from a file, the environment or a systemd credential, never from the config itself."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from watchdog.config.file import credentials_folder, decode
from watchdog.errors import WatchdogError
from watchdog.text import hide

# Tokens and keys are under 100 characters; this only keeps a wrong file from being read whole.
_LARGEST = 4096

SECRET_VARIABLES: set[str] = set()
"""The environment variable of every `Secret` that has been declared."""


def credential_file(name: str, config_folder: Path) -> str | None:
    """Returns the path of a systemd credential, unless it is empty or the variable of its name outranks it."""
    path = credentials_folder(config_folder) / name
    try:
        # The unit passes an empty line for a credential that it was not given.
        return str(path) if path.stat().st_size > 1 and not os.environ.get(name.upper(), "").strip() else None
    except OSError:
        return None


@dataclass(frozen=True)
class Secret:
    """A token or key, and the ways in which it can be given."""

    what: str
    key: str
    """The config key that names its file."""
    variable: str
    """Its environment variable. In lower case, this is also the name of its systemd credential."""
    shape: str
    """A regular expression for it, which the next field puts into words."""
    looks: str

    def __post_init__(self) -> None:
        SECRET_VARIABLES.add(self.variable)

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


PROMETHEUS_TOKEN = Secret("token", "prometheus_token_file", "PROMETHEUS_TOKEN", r"[!-~]+", "one word")
