"""The first release's state, its recorded output and its code, for tests that hold later code to them."""

import csv
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

from tests.support.daemon import Daemons
from tests.support.guard import sitecustomize
from tests.support.servers import program, unavailable

RELEASE = "b1fe79a"
ROOT = Path(__file__).parents[2]
FORMAT_1 = Path(__file__).with_name("format-1")
GUARD = str(Path(sitecustomize.__file__).parent)
# 2026-03-02 09:52 UTC, two minutes after the last sweep in state.sql.
NOW = 1772445120.0

EXPLAINED = (
    *("train-7", "eval-2", "done-1", "phase-1", "far-1", "pod-api", "pod-ssh", "wide", "notebook", "tiny"),
    *("adopted", "steps", "crasher", "leaky", "render", "dgx", "dark", "flaky", "inner", "serve-1"),
)
# The arguments that gave each file in format-1/commands.
COMMANDS = {
    "status.json": ("status", "--json"),
    "status.txt": ("status",),
    **{f"report-by-{by}.json": ("report", "--json", "--by", by) for by in ("workload", "owner", "lane")},
    "report.csv": ("report", "--csv"),
    "capacity-by-hour.json": ("capacity", "--by-hour", "--json"),
    "replay.jsonl": ("replay", "--json"),
    **{f"explain-{name}.txt": ("explain", name) for name in EXPLAINED},
}
_AT_A_TIME = (
    "import sys, time; now = float(sys.argv.pop(1)); time.time = lambda: now; "
    "from watchdog.cli.main import main; main(prog_name='gpu-watchdog')"
)


def load_state(state_dir):
    """Makes the `state.db` that the release left, and returns its path."""
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(state_dir / "state.db")) as connection:
        connection.executescript((FORMAT_1 / "state.sql").read_text(encoding="utf-8"))
        connection.execute("PRAGMA journal_mode = WAL")
    return state_dir / "state.db"


def install(folder):
    """Puts the release's config and state in a folder, for `command_at`. Returns the path of `state.db`."""
    shutil.copy(FORMAT_1 / "config.toml", folder)
    return load_state(folder / "state")


def command_at(folder, *arguments, now=NOW):
    """Runs a command on the config in a folder, in UTC and with `time.time` standing still."""
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": GUARD,
        "PYTHONUTF8": "1",
        "HOME": str(folder),
        "TZ": "UTC",
        "NO_GCE_CHECK": "true",
        "GPU_WATCHDOG_CONFIG": str(folder / "config.toml"),
    }
    return subprocess.run(
        [sys.executable, "-c", _AT_A_TIME, str(now), *map(str, arguments)],
        env=environment,
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        timeout=90,
    )


def parse(name, text):
    """The value of a file of that name: JSON, a list for JSON lines or CSV, or else the text."""
    if name.endswith(".csv"):
        return [dict(enumerate(row)) for row in csv.reader(text.splitlines())]
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in text.splitlines()]
    return json.loads(text) if name.endswith(".json") else text


def golden(name):
    """A file in format-1, parsed."""
    return parse(name, (FORMAT_1 / name).read_text(encoding="utf-8"))


# The keys of these objects are data, so a new one is a change and no new field.
_MAPPINGS = ("labels", "owners", "waiting_owners")


def without_new_fields(actual, released):
    """`actual` less the fields that the release did not have, so that the two can be compared."""
    if isinstance(actual, dict) and isinstance(released, dict):
        return {
            key: value
            if key in _MAPPINGS and isinstance(value, dict)
            else without_new_fields(value, released[key])
            for key, value in actual.items()
            if key in released
        }
    if isinstance(actual, list) and isinstance(released, list):
        return [*map(without_new_fields, actual, released), *actual[len(released) :]]
    return actual


def user_version(state_dir):
    with closing(sqlite3.connect(f"{(state_dir / 'state.db').as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def extract_release(folder):
    """Unpacks the release's `watchdog` package into a folder, and returns that."""
    git = program("git", "apt-get install git")
    done = subprocess.run([git, "-C", ROOT, "archive", RELEASE, "watchdog"], capture_output=True)
    if done.returncode:
        unavailable(
            f"git cannot give commit {RELEASE}, which a full clone has: {done.stderr.decode().strip()}"
        )
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for member in archive:
            if member.isfile():
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


class Released(Daemons):
    """`Daemons` that run the code in `code`, with a log of their own."""

    def __init__(self, world, code):
        super().__init__(world)
        self.log = world.folder / "released.log"
        self._path = {"PYTHONPATH": f"{code}{os.pathsep}{GUARD}"}

    def _call(self, *arguments, **variables):
        # `python -m` looks in the working folder first, so that must not be the checkout.
        environment = self.world.environment | self._path | variables
        return {"args": [sys.executable, *map(str, arguments)], "env": environment, "cwd": self.world.folder}

    def start(self, **variables):
        before = len(self.events("watching"))
        with self.log.open("ab") as stream:
            call = self._call("-m", "watchdog.cli", "run", **variables)
            self.process = subprocess.Popen(**call, stdin=subprocess.DEVNULL, stderr=stream)
        self.until(lambda: len(self.events("watching")) > before)

    def python(self, *arguments, **variables):
        return subprocess.run(
            **self._call(*arguments, **variables), capture_output=True, text=True, timeout=90
        )

    def command(self, *arguments, **variables):
        return self.python("-m", "watchdog.cli", *arguments, **variables)

    def fleet(self):
        return {row["name"]: row for row in json.loads(self.command("status", "--json").stdout)["workloads"]}
