"""On the state that the first release stored, each command says what that release said."""

import pytest

from tests.released.support import COMMANDS, FORMAT_1, command_at, install, parse, without_new_fields

_THREAD = (
    "chat_id = -200 (rule[1])\n",
    "chat_id = -200 (rule[1])\n           message_thread_id = 7 (rule[1])\n",
)
# Where the release was wrong: what it said, and what is right.
CORRECTED = {
    # Its forecast left out silences.
    "explain-train-7.txt": ("at the next sample", "in 7 h, at 16:50 UTC"),
    "explain-done-1.txt": ("at the next sample", "in 11 h, at 20:50 UTC"),
    "explain-wide.txt": ("in 20 min, at 10:10 UTC", "in 11 h 30 min, at 21:20 UTC"),
    "explain-dark.txt": ("in 1 h 40 min, at 11:30 UTC", "in 23 h 50 min, at 2026-03-03 09:40 UTC"),
    # It foretold alerts that would not have been sent.
    "explain-eval-2.txt": (
        "gpu-idle-advisory (silent) in 20 min, at 10:10 UTC, if nothing changes",
        "no alert, because it is working.",
    ),
    "explain-crasher.txt": (
        "gpu-idle-escalation (loud) in 1 h, at 10:50",
        "resolved (silent) in 30 min, at 10:20",
    ),
    # The exact sum is 297.82335, and the order of adding decided how it was rounded.
    "report-by-lane.json": ("297.8233", "297.8234"),
    # It left out one key of a rule.
    "explain-notebook.txt": _THREAD,
    "explain-flaky.txt": _THREAD,
    # It replayed a pod's crash loop twenty minutes later than the daemon had sent it.
    "replay.jsonl": (
        '1772444400, "kind": "gpu-idle-advisory", "workload": "crasher"',
        '1772443200, "kind": "gpu-idle-advisory", "workload": "crasher"',
    ),
}
# It gave the time and cost only of idleness. These lines now end the section "Now".
CONDITIONS = {
    "explain-pod-ssh.txt": "possibly hung for 1 h 40 min of observed time since 08:10 UTC, about $13",
    "explain-tiny.txt": "possibly hung for 1 h 20 min of observed time since 08:30 UTC, about $2.67",
    "explain-wide.txt": "partly idle for 3 h 20 min of observed time since 06:30 UTC, about $40",
    "explain-dark.txt": "out of sight for 3 h 20 min of observed time since 06:30 UTC",
    "explain-flaky.txt": "showing a GPU fault for 2 h 10 min of observed time since 07:40 UTC",
}


def corrected_alert(alert):
    """Takes one of the release's `replay`."""
    key = alert["workload"], alert["kind"]
    if key in (("blip", "resolved"), ("R&D <box>", "resolved")):  # A fault's end now waits to be confirmed.
        return alert | {"time": alert["time"] + 1200, "wasted_usd": None}
    if key == ("pod-loop", "gpu-idle-advisory"):  # It left out runs whose samples were pruned.
        return alert | {"time": alert["time"] - 600, "wasted_usd": 1.995}
    # It called the time of a fault, or out of sight, wasted.
    return alert | {"wasted_usd": None} if alert["kind"] in ("gpu-fault", "gpu-unobservable") else alert


def in_order(alerts):
    return sorted(alerts, key=lambda alert: (alert["time"], alert["workload"]))


@pytest.mark.parametrize("name", COMMANDS)
def test_it_says_the_same_and_changes_nothing(tmp_path, name):
    state = install(tmp_path)
    before, log = state.read_bytes(), state.with_name("state.db-wal")
    done = command_at(tmp_path, *COMMANDS[name])
    assert (done.returncode, done.stderr) == (0, "")
    text = (FORMAT_1 / "commands" / name).read_text(encoding="utf-8")
    text = text.replace("✅ flaky has other GPUs", "↪️ flaky has other GPUs")  # That was no all-clear.
    if name in CONDITIONS:
        text = text.replace("  Next ", f"{'':11}{CONDITIONS[name]}\n  Next ")
    released = parse(name, text.replace(*CORRECTED[name]) if name in CORRECTED else text)
    said = parse(name, done.stdout)
    if name == "replay.jsonl":
        released, said = in_order(map(corrected_alert, released)), in_order(said)
    assert without_new_fields(said, released) == released
    assert state.read_bytes() == before
    assert not log.exists() or log.stat().st_size == 0


@pytest.mark.parametrize(
    ("actual", "same"),
    [
        ({"rows": [{"a": 1, "labels": {}, "new": 2}], "new": 3}, True),
        ({"rows": [{"a": 2, "labels": {}}]}, False),
        ({"rows": [{"labels": {}}]}, False),
        ({"rows": [{"a": 1, "labels": {"new": "x"}}]}, False),
        ({"rows": [{"a": 1, "labels": {}}] * 2}, False),
        ({"rows": []}, False),
    ],
)
def test_only_new_fields_are_let_through(actual, same):
    released = {"rows": [{"a": 1, "labels": {}}]}
    assert (without_new_fields(actual, released) == released) is same
