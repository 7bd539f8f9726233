"""Lets `doctor` see the files that systemd would hand to the service."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from watchdog.config.file import credentials_folder, expand_path, find, read
from watchdog.findings import Findings

_VARIABLE = "CREDENTIALS_DIRECTORY"


def as_the_service(config_file: Path | None, findings: Findings) -> None:
    """Sets $CREDENTIALS_DIRECTORY, which an ssh config can use too, and says where a missing credential goes."""
    if os.environ.get(_VARIABLE) or (path := find(config_file)) is None:
        return
    os.environ[_VARIABLE] = str(credentials_folder(path.parent))
    for text in dict.fromkeys(_texts(read(path))):
        if re.match(rf"\s*\$\{{?{_VARIABLE}\b", text) and not os.access(file := expand_path(text), os.F_OK):
            findings.note(
                "credentials",
                f"outside systemd, {text} stands for {file}, which is missing or not ours to read. "
                "Put the file that LoadCredential names there, or a link to it.",
            )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
