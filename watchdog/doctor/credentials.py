"""Says where a file goes that the config names under $CREDENTIALS_DIRECTORY, if it is not there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from watchdog.config.file import CREDENTIALS_VARIABLE, expand_path, find, read
from watchdog.findings import Findings


def note_missing_credentials(config_file: Path | None, findings: Findings) -> None:
    path = find(config_file)
    for text in dict.fromkeys(_texts(read(path) if path else {})):
        named = re.match(rf"\s*\$\{{?{CREDENTIALS_VARIABLE}\b", text)
        if named and not os.access(file := expand_path(text), os.F_OK):
            findings.note(
                "credentials",
                f"here, {text} stands for {file}, which is missing or not ours to read. "
                "Put the file that LoadCredential names there, or a link to it.",
            )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
