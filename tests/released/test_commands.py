"""On the state that the first release stored, each command says what that release said."""

import pytest

from tests.released.support import COMMANDS, command_at, golden, install, parse, without_new_fields


@pytest.mark.parametrize("name", COMMANDS)
def test_it_says_the_same_and_changes_nothing(tmp_path, name):
    state = install(tmp_path)
    before, log = state.read_bytes(), state.with_name("state.db-wal")
    done = command_at(tmp_path, *COMMANDS[name])
    assert (done.returncode, done.stderr) == (0, "")
    released = golden(f"commands/{name}")
    assert without_new_fields(parse(name, done.stdout), released) == released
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
