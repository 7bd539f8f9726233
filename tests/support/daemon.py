"""Runs the real command in its own process, against a `World`."""

import json
import subprocess

from tests.support.waiting import until
from watchdog.demo.world import COMMAND
from watchdog.store.reader import StateReader

QUICK = {"sample_every": "100ms", "discover_every": "200ms"}
GAP = "watchdog-gap"


class Daemons:
    def __init__(self, world):
        self.world = world
        self.log = world.folder / "daemon.log"
        self.process = None
        self.allowed_crashes = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        if self.log.exists():
            print(*(line for line in self.log.read_text().splitlines() if '"sweep"' not in line), sep="\n")
            assert "BeyondLoopback" not in self.log.read_text()
            assert sum("exception" in event for event in self.events()) == self.allowed_crashes

    def start(self, **variables):
        before = len(self.events("watching"))
        self.process = self.world.start_daemon(self.log, **variables)
        self.until(lambda: len(self.events("watching")) > before)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(timeout=5) == 0

    def events(self, name=None):
        """Every line of the log must be JSON: a library's warning would fail here."""
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [event for event in map(json.loads, lines) if name in (None, event["event"])]

    def alerts(self):
        """A test's `blind_after` is so short that a restart or a busy machine can be a gap, so those are left out."""
        return [(event["workload"], event["kind"]) for event in self.events("alert") if event["kind"] != GAP]

    def until(self, condition, **more):
        def holds():
            assert self.process.poll() is None, self.log.read_text()[-2000:]
            return condition()

        return until(holds, lambda: self.log.read_text()[-2000:], **more)

    def sweeps(self, number):
        """Lets this many more sweeps pass."""
        goal = len(self.events("sweep")) + number
        self.until(lambda: len(self.events("sweep")) >= goal)

    def fleet(self):
        with StateReader(self.world.state_dir) as reader:
            return {row["name"]: row for row in reader.workload_rows()}

    def told(self, kind):
        return self.until(lambda: next((m for m in self.world.telegram.messages if m.kind == kind), None))

    def until_state(self, name, state):
        return self.until(lambda: (row := self.fleet().get(name)) and row["state"] == state and row)

    def until_messages(self, number):
        """All that was sent or edited, in order, but for gaps."""
        telegram = self.world.telegram

        def messages():
            return [each for each in telegram.messages + telegram.edits if each.kind != GAP]

        self.until(lambda: len(messages()) >= number)
        return sorted(messages(), key=lambda message: message.at)

    def command(self, *arguments, **variables):
        return subprocess.run(
            [*COMMAND, *map(str, arguments)],
            env=self.world.environment | variables,
            capture_output=True,
            text=True,
            timeout=90,
        )
