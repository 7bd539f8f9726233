import json
import time

import pytest

from tests.support.daemon import QUICK
from watchdog.demo.machine import write_program, write_whole
from watchdog.errors import WatchdogError
from watchdog.lanes.htcondor import ads, startds


def slot(number, gpus, detected="GPU-a, GPU-b", **more):
    usual = {
        "Name": f"slot{number}@m",
        "Machine": "m",
        "SlotType": "Dynamic",
        "State": "Claimed",
        "DaemonStartTime": 100,
    }
    return (
        usual
        | {"AssignedGPUs": gpus, "DetectedGPUs": detected, "TotalGPUs": 2, "GlobalJobId": f"s#{number}.0#1"}
        | more
    )


PARENT = slot(0, "GPU-a,GPU-b", SlotType="Partitionable", State="Unclaimed", GlobalJobId=None)


def machines(*slots):
    return startds.by_machine(ads.parse(json.dumps(slots)))


@pytest.mark.parametrize(
    ("slots", "double"),
    [
        ([PARENT, slot(1, "GPU-a"), slot(2, "GPU-b")], False),
        ([PARENT, slot(1, "GPU-a"), slot(2, "GPU-a")], True),
        ([slot(1, "GPU-a", "GPU-a, GPU-a"), slot(2, "GPU-a", "GPU-a, GPU-a")], False),
        ([slot(1, "CUDA0", 2), slot(2, "CUDA0", 2)], False),
        ([slot(1, "GPU-a"), slot(2, "GPU-a", DaemonStartTime=50)], False),
        ([slot(1, "GPU-a"), slot(2, "GPU-a", BackfillSlot=True)], False),
    ],
)
def test_a_double_binding_is_told_from_sharing_and_from_stale_ads(slots, double):
    assert [defect.facts.kind for defect in startds.DefectDetector().detect(machines(*slots), 200)] == [
        "gpu-double-bound"
    ] * double


def test_the_forms_of_output():
    assert [
        len(ads.parse(text)) for text in ("", "All queues are empty\n", '[\n{"a": 1}\n]\n[\n{"a": 2}\n]\n')
    ] == [0, 0, 2]
    [ad] = ads.parse('[{"requestgpus": "\\/Expr(x)\\/"}]')
    assert (ad.number("RequestGPUs"), ad.text("RequestGPUs")) == (None, "")
    for text in ('[{"a": ', "Error: no collector"):
        with pytest.raises(WatchdogError):
            ads.parse(text)


def test_published_pools_are_not_counted_twice(samples):
    for folder, used in (("static-two", 2), ("inventory-two", 2), ("inventory-dup", 1)):
        [startd] = startds.by_machine(
            ads.parse((samples / "htcondor" / folder / "condor_status.json").read_text())
        ).values()
        assert (startd.node().gpus, startd.node().used) == (used, used)


def test_a_machine_that_double_binds_then_vanishes_then_keeps_restarting(world, daemons):
    login = world.network.add("login").machine
    write_program(login.folder / "bin/condor_status", '#!/bin/sh\ncat "$MACHINE/slots"\n')
    write_program(login.folder / "bin/condor_q", "#!/bin/sh\n")

    def advertise(*slots):
        write_whole(login.folder / "slots", json.dumps(slots))

    advertise(slot(1, "GPU-a"), slot(2, "GPU-a"))
    world.configure(**QUICK, htcondor=[{"name": "pool", "login": "login"}])
    daemons.start()
    assert "GPU-a is assigned to 2 claimed slots" in daemons.told("gpu-double-bound").text
    advertise()
    assert "disappeared with jobs on it" in daemons.told("gpu-fault").text
    advertise(PARENT | {"DaemonStartTime": int(time.time()) - 9})
    daemons.until(lambda: daemons.alerts().count(("m", "resolved")) == 2)
    advertise(PARENT | {"DaemonStartTime": int(time.time())})
    assert "keeps restarting" in daemons.until_messages(5)[4].text


def test_two_startds_on_one_machine_are_both_kept():
    assert list(
        machines(
            slot(1, "GPU-a", Name="slot1@one@m"), slot(2, "GPU-b", Name="slot1@two@m", DaemonStartTime=5)
        )
    ) == ["one@m", "two@m"]
