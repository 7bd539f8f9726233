"""All the stand-ins together, with a config that points at them and at nothing else."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from watchdog.demo.gcp import Gcp
from watchdog.demo.runpod import Runpod
from watchdog.demo.ssh import Network
from watchdog.demo.telegram import Telegram

CHAT = 4242
COMMAND = (sys.executable, "-m", "watchdog.cli")


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, default=str, ensure_ascii=False)


class World:
    """The simulated machines and APIs, which run inside a `with` block, and the daemon's config for them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config_file = folder / "config.toml"
        self.state_dir = folder / "state"
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self.network = self._stack.enter_context(Network(self.folder / "machines"))
        self.gcp = self._stack.enter_context(Gcp())
        self.runpod = self._stack.enter_context(Runpod())
        self.telegram = self._stack.enter_context(Telegram())
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def environment(self) -> dict[str, str]:
        """The daemon's environment: the stand-ins' secrets, and none of the user's settings or credentials."""
        kept = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "TZ")
        return {name: os.environ[name] for name in kept if name in os.environ} | {
            "HOME": str(self.folder),
            "NO_GCE_CHECK": "true",
            "GPU_WATCHDOG_CONFIG": str(self.config_file),
            "RUNPOD_API_KEY": self.runpod.key,
            "TELEGRAM_BOT_TOKEN": self.telegram.token,
        }

    def gcp_table(self, **more: Any) -> dict[str, Any]:
        key_file = self.gcp.write_key_file(self.folder / "gcp-key.json")
        return {
            "project": self.gcp.project,
            "credentials_file": key_file,
            "api_url": self.gcp.url,
            "oslogin_url": self.gcp.url,
            "storage_url": self.gcp.url,
            # No tunnel is served here, but the default would send a failed login on to Google.
            "iap_url": self.gcp.url.replace("http", "ws", 1),
            **more,
        }

    def runpod_table(self, **more: Any) -> dict[str, Any]:
        return {"api_url": self.runpod.url, **more}

    def telegram_table(self, **more: Any) -> dict[str, Any]:
        return {"chat_id": CHAT, "api_url": self.telegram.url, **more}

    def configure(self, **keys: Any) -> Path:
        """Writes the config file. A key that is `None` is left out."""
        usual = {
            "state_dir": self.state_dir,
            "telegram": self.telegram_table(),
            "ssh": {"config_file": self.network.config_file},
        }
        lines = [f"{key} = {toml(value)}\n" for key, value in (usual | keys).items() if value is not None]
        self.config_file.write_text("".join(lines), encoding="utf-8")
        return self.config_file

    def start_daemon(self, log: Path, **variables: str) -> subprocess.Popen[bytes]:
        with log.open("ab") as stream:
            return subprocess.Popen(
                [*COMMAND, "run"], env=self.environment | variables, stdin=subprocess.DEVNULL, stderr=stream
            )
