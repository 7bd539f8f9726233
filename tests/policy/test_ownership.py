import pytest

from watchdog.model import Access, Endpoint, Share, Workload
from watchdog.policy.ownership import Owners

AT = Access((Share(Endpoint("box", "10.0.0.5")),))


@pytest.mark.parametrize("cards", [(), tuple("abcdefgh")], ids=["by address", "by card"])
@pytest.mark.parametrize(("vm_price", "host_price"), [(None, 30), (30, None), (30, 99)])
def test_a_machine_that_two_lanes_see_is_priced_once(cards, vm_price, host_price):
    vm = Workload("vm", "vm", "gcp", "vm", gpu_count=8, started=1, access=AT, usd_per_hour=vm_price)
    host = Workload("host", "host", "host", "host", level="host", access=AT, usd_per_hour=host_price)
    owners = Owners()
    owners.claim(vm, cards)
    owners.claim(host, cards)
    parts = [owners.split(name)[0] for name in ("vm", "host")]
    assert [(part.gpu_count, part.usd_per_hour or 0) for part in parts] == [(8, 30), (0, 0)]
