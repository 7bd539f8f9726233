"""Finds and reads the config file, as yet unchecked."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from watchdog.errors import ConfigError

PLACES = ("~/.config/gpu-watchdog/config.toml", "/etc/gpu-watchdog/config.toml")
# Ten thousand [[host]] tables take about 1 MB.
LARGEST = 8 * 1024 * 1024
CREDENTIALS_VARIABLE = "CREDENTIALS_DIRECTORY"


def credentials_folder(config_folder: Path) -> Path:
    """Returns the folder that systemd names, else `credentials` beside the config, which systemd copies from."""
    return Path(os.environ.get(CREDENTIALS_VARIABLE) or config_folder.absolute() / "credentials")


def expand_path(text: str, folder: Path = Path()) -> Path:
    """Expands `~` and `$VARIABLES`. A relative path starts at `folder`."""
    return folder / os.path.expanduser(os.path.expandvars(text.strip()))  # noqa: PTH111 (it never raises)


def decode(data: bytes, errors: str = "strict") -> str:
    """Text as editors save it: UTF-8 with or without a byte order mark, or UTF-16 with one."""
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors)


def find(given: Path | None) -> Path | None:
    if named := given or os.environ.get("GPU_WATCHDOG_CONFIG", "").strip():
        return expand_path(str(named))
    return next((path for path in map(expand_path, PLACES) if os.access(path, os.F_OK)), None)


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            data = stream.read(LARGEST + 1)
        if len(data) > LARGEST:
            raise ConfigError([f"{path} is over {LARGEST >> 20} MB. Is it the right file?"])
        text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
        return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(
            [f"{path} cannot be read ({error.strerror}). Check the path and its owner."]
        ) from None
    except UnicodeError:
        raise ConfigError([f"{path} is not UTF-8 text. Save it as UTF-8."]) from None
    except (ValueError, RecursionError) as error:
        raise ConfigError([f"{path} is not valid TOML: {error}. {_syntax_fix(text, str(error))}"]) from None


def _syntax_fix(text: str, message: str) -> str:
    found = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if re.search("[“”‘’]", line):
        return 'Replace the curly quotes with straight ones (").'
    if line.lstrip().startswith("```"):
        return "Remove the ``` lines, which came along from the page that this was copied from."
    if "\xa0" in line:
        return "Replace the no-break spaces on that line with ordinary ones."
    if "twice" in message or "overwrite" in message:
        return "Give each key once. Lanes and rules repeat with double brackets, as in [[host]]."
    return 'Write each line as key = value, with text and durations in quotes, as in sample_every = "60s".'
