"""The secrets that a table may or may not need, such as a web address that is itself a secret."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from watchdog.config.secrets import Secret
from watchdog.config.values import Url
from watchdog.errors import WatchdogError


@dataclass(frozen=True)
class SecretUrl(Secret):
    """One that comes from `url_file` or a variable, where a table has no `url`."""

    @classmethod
    def named(cls, variable: str) -> "SecretUrl":
        return cls("web address", "url_file", variable, r"https?://\S+", "one line that starts with https://")

    def read(self, file: Path | None) -> str:
        try:
            return TypeAdapter(Url).validate_python(super().read(file))
        except ValueError:
            source = f"the file that {self.key} names" if file else f"${self.variable}"
            raise WatchdogError(
                f"{source} has a web address with a bad host or port. Copy it again."
            ) from None


def is_given(secret: Secret, table: Mapping[str, object]) -> bool:
    """Whether a table's keys or the environment offer a secret, for the tables that can do without it."""
    return bool(table.get(secret.key) or os.environ.get(secret.variable, "").strip())
