import pytest

from watchdog.lanes.kubernetes.objects import Metadata, Spec, Status
from watchdog.lanes.kubernetes.pods import Pod


def job(name):
    return {"ownerReferences": [{"kind": "Job", "name": name, "controller": True}]}


@pytest.mark.parametrize(
    ("more", "family"),
    [
        ({}, None),
        ({"generateName": "try-"}, "try"),
        (job("train"), "train"),
        (job("nightly-29974500"), "nightly"),
    ],
)
def test_a_pods_family(more, family):
    about = Metadata.model_validate({"name": "pod-x7k2p", "uid": "1", **more})
    assert Pod.of(about, Spec.model_validate({"containers": []}), Status()).family == (
        family and (family, family)
    )
