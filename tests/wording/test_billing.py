"""Advice fits the bill."""

from dataclasses import replace

import pytest

from tests.support.timeline import HOUR, START, Life, failing, gpus, idle, idle_with

VM = gpus(8, usd_per_hour=55.04, started=START - HOUR)


def last(workload, *stretches):
    return Life(workload).play(*stretches).texts[-1]


def test_prepaid_time_is_to_be_used_and_not_ended():
    block = replace(VM, billing="prepaid", deadline=START + 22 * HOUR)
    for text in (last(block, idle(121)), last(block, idle_with(121, cores_busy=0, gpu_mib=0))):
        assert text.splitlines()[1] == "$55.04/h, paid in advance; its time ends in 20 h"
        assert "ending it early saves nothing" in text
        assert ("offer the GPUs to someone else" in text, "release" in text) == (True, False)


@pytest.mark.parametrize("stretch", [idle(31), failing(21)], ids=["idle", "out of sight"])
@pytest.mark.parametrize(
    ("billing", "said"), [("until-terminated", "when it is shut down"), ("reserved", "when it is stopped")]
)
def test_a_cost_that_outlasts_a_shutdown_is_said_to(billing, said, stretch):
    assert f"bills even {said}" in last(replace(VM, billing=billing), stretch)
    assert "bills even" not in last(VM, stretch)
