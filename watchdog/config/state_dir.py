"""Where the state is. Commands that only read it need no more of the config, and no secrets."""

import os
from pathlib import Path

from watchdog.config.file import expand_path, find, read
from watchdog.errors import ConfigError

SYSTEM_STATE = Path("/var/lib/gpu-watchdog")


def default_state_dir() -> Path:
    # systemd joins several state directories with colons.
    return expand_path(os.environ.get("STATE_DIRECTORY", "").split(":")[0] or "~/.local/state/gpu-watchdog")


def state_dir(config_file: Path | None) -> Path:
    path = find(config_file)
    named = read(path).get("state_dir") if path else None
    if path is None or named is None:
        usual = default_state_dir()
        # An administrator's shell has no $STATE_DIRECTORY to point at the system service's state.
        return (
            SYSTEM_STATE
            if path and path.is_relative_to("/etc") and SYSTEM_STATE.is_dir() and not usual.is_dir()
            else usual
        )
    if not isinstance(named, str) or not named.isprintable():
        raise ConfigError([f"{path}: state_dir is not a path. Write one in quotes."])
    return expand_path(named, path.absolute().parent)
