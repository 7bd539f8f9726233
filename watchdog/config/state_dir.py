"""Where the state is. Commands that only read it need no more of the config, and no secrets."""

import os
from pathlib import Path

from watchdog.config.file import expand_path, find, read
from watchdog.errors import ConfigError

SYSTEM_STATE = Path("/var/lib/gpu-watchdog")


def default_state_dir(config: Path | None = None) -> Path:
    # systemd joins several state directories with colons.
    if given := os.environ.get("STATE_DIRECTORY", "").split(":")[0]:
        return Path(given)
    # An administrator's shell has no such variable to point at the system service's state.
    if config and config.is_relative_to("/etc") and os.access(SYSTEM_STATE, os.W_OK):
        return SYSTEM_STATE
    return expand_path("~/.local/state/gpu-watchdog")


def state_dir(config_file: Path | None) -> Path:
    path = find(config_file)
    named = read(path).get("state_dir") if path else None
    if path is None or named is None:
        return default_state_dir(path)
    if not isinstance(named, str) or not named.isprintable():
        raise ConfigError([f"{path}: state_dir is not a path. Write one in quotes."])
    return expand_path(named, path.absolute().parent)
