"""Of one fleet, the commands that look for themselves print the JSON that the first release printed."""

import pytest

from tests.released import stand_ins
from tests.released.support import golden, without_new_fields


def corrected(name, released):
    """The release counted A2, A3 and G2 VMs against vCPU quotas, which Google does not."""
    for project in released["output"].get("projects", ()):
        rows = [row | {"holders": []} if "CPUS" in row["metric"] else row for row in project["quotas"]]
        project["quotas"] = [row for row in rows if name == "quota" or "CPUS" not in row["metric"]]
    return released


@pytest.mark.parametrize("name", stand_ins.COMMANDS)
def test_it_prints_the_same_json(world, daemons, name):
    stand_ins.set_up(world)
    released = corrected(name, golden(f"live/{name}.json"))
    assert without_new_fields(stand_ins.outcome(daemons, name), released) == released
