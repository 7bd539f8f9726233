"""A card that encodes or decodes is working, though its utilisation reads 0."""

import pytest

from tests.support.old_driver import NO_ENGINES, OLD_DRIVER
from tests.support.sampling import endpoint, on, sweep
from watchdog.model import Moment
from watchdog.policy.verdict import does_video, read
from watchdog.probe.sampler import Sampler
from watchdog.store import sample_codec


@pytest.mark.parametrize(
    ("cells", "video"),
    [
        ({}, False),
        ({"encoder.stats.sessionCount": 1}, True),
        *(({field: 85}, True) for field in NO_ENGINES),
        (dict.fromkeys(NO_ENGINES, "[N/A]"), False),
        ({"utilization.decoder": 101}, False),
        ({"utilization.decoder": 85, "utilization.jpeg": None, "utilization.ofa": None}, True),
    ],
)
async def test_each_engine_counts_and_is_kept_in_the_history(network, pool, cells, video):
    network.add("box").machine.set(0, cells={"memory.used": 900} | cells)
    [sample] = await sweep(pool, on(endpoint(network, "box")))
    stored, _ = sample_codec.decode(0, sample_codec.encode(sample, None, Moment(0, 0)))
    for each in (sample, stored):
        assert (does_video(each.gpus[0]), read(each, 1, 5).activity) == (video, "busy" if video else "idle")


async def test_an_old_driver_is_refused_once_and_then_asked_another_way(network, pool):
    machine = network.add("box").machine
    machine.set(0, 0, cells=NO_ENGINES)
    machine.instead(OLD_DRIVER)
    sampler = Sampler(pool, 60)
    for _ in range(2):
        [sample] = await sweep(sampler, on(endpoint(network, "box")))
        assert read(sample, 2, 5).each == ("busy", "idle")
    assert sum("utilization.ofa" in call for call in machine.calls) == 1
