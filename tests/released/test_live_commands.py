"""Of one fleet, the commands that look for themselves print the JSON that the first release printed."""

import pytest

from tests.released import stand_ins
from tests.released.support import golden, without_new_fields


@pytest.mark.parametrize("name", stand_ins.COMMANDS)
def test_it_prints_the_same_json(world, daemons, name):
    stand_ins.set_up(world)
    released = golden(f"live/{name}.json")
    assert without_new_fields(stand_ins.outcome(daemons, name), released) == released
