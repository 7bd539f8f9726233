"""Which quotas a VM counts against."""

import json

import pytest

from watchdog.demo.gcp import timestamp
from watchdog.lanes.gcp.quota import Quota, Size, demands, holders

ALL = "GPUS_ALL_REGIONS"
HOUR = {"maxRunDuration": {"seconds": "3600"}}
DELETE = {"instanceTerminationAction": "DELETE"}


def quotas(**limits):
    return {("us-central1", name): Quota("us-central1", name, limit, 0) for name, limit in limits.items()}


@pytest.mark.parametrize(
    ("machine_type", "accelerator", "preemptible", "metrics"),
    [
        ("a2-highgpu-1g", "tesla-a100", False, [ALL, "NVIDIA_A100_GPUS"]),
        ("a2-highgpu-1g", "tesla-a100", True, [ALL, "NVIDIA_A100_GPUS"]),
        ("a3-highgpu-8g", "h100-80gb", False, [ALL, "NVIDIA_H100_GPUS"]),
        ("a3-highgpu-8g", "h100-80gb", True, [ALL, "PREEMPTIBLE_NVIDIA_H100_GPUS"]),
        ("a3-megagpu-8g", "h100-mega-80gb", False, [ALL, "NVIDIA_H100_MEGA_GPUS"]),
        ("a3-ultragpu-8g", "h200-141gb", False, [ALL]),
        ("a3-ultragpu-8g", "h200-141gb", True, [ALL, "PREEMPTIBLE_NVIDIA_H200_GPUS"]),
        ("a4-highgpu-8g", "b200", True, [ALL, "PREEMPTIBLE_NVIDIA_B200_GPUS"]),
        ("a4x-highgpu-4g", "gb200", False, [ALL]),
        ("g2-standard-4", "l4", True, [ALL, "NVIDIA_L4_GPUS"]),
        ("g4-standard-48", "rtx-pro-6000", False, [ALL, "NVIDIA_RTX_PRO_6000_GPUS"]),
        ("n1-standard-8", "tesla-t4", False, [ALL, "NVIDIA_T4_GPUS", "CPUS_ALL_REGIONS", "CPUS"]),
        ("n1-standard-8", "tesla-t4", True, [ALL, "NVIDIA_T4_GPUS", "CPUS_ALL_REGIONS", "PREEMPTIBLE_CPUS"]),
    ],
)
def test_the_quotas_of_each_family(machine_type, accelerator, preemptible, metrics):
    known = quotas(
        A2_CPUS=0, PREEMPTIBLE_CPUS=8, PREEMPTIBLE_NVIDIA_A100_GPUS=0, PREEMPTIBLE_NVIDIA_H100_GPUS=8
    )
    size = Size("us-central1-a", machine_type, 1, f"nvidia-{accelerator}", 8, preemptible)
    assert [metric for _, metric in demands(size, known)] == metrics


@pytest.mark.parametrize(
    ("scheduling", "preemptible"),
    [
        ({}, False),
        ({"preemptible": True}, True),
        ({"provisioningModel": "FLEX_START"}, True),
        (HOUR | DELETE, True),
        ({"terminationTime": timestamp(7200)} | DELETE, True),
        (HOUR | {"instanceTerminationAction": "STOP"}, False),
        ({"maxRunDuration": {"seconds": str(8 * 86400)}} | DELETE, False),
        ({"provisioningModel": "RESERVATION_BOUND"} | HOUR | DELETE, False),
    ],
)
async def test_the_vms_that_take_preemptible_quota(world, lane, scheduling, preemptible):
    world.gcp.add_vm("a", "127.0.0.9", scheduling=scheduling, lastStartTimestamp=timestamp(3600))
    project = await lane(gcp=[world.gcp_table()])
    machines = await project.lane.with_sizes((await project.discover()).machines)
    held = [
        each.metric for each, vms in holders(machines, quotas(PREEMPTIBLE_NVIDIA_H100_GPUS=8)).items() if vms
    ]
    assert held == [ALL, "PREEMPTIBLE_" * preemptible + "NVIDIA_H100_GPUS"]


@pytest.mark.parametrize(
    ("asked", "fits", "said"),
    [
        ("a2-highgpu-2g", True, "One more fits the quotas."),
        ("a2-highgpu-2g --provisioning-model flex-start", False, "2 of PREEMPTIBLE_NVIDIA_A100_GPUS"),
        ("a3-ultragpu-8g", None, "no standard quota for these GPUs"),
        ("n1-standard-8", False, "8 of CPUS_ALL_REGIONS"),
    ],
)
def test_whether_one_more_fits_when_no_vcpus_are_left(world, daemons, asked, fits, said):
    world.gcp.quotas["global"] = {ALL: (0, 16), "CPUS_ALL_REGIONS": (32, 32)}
    world.gcp.quotas["us-central1"] = {
        "NVIDIA_A100_GPUS": (0, 8),
        "PREEMPTIBLE_NVIDIA_A100_GPUS": (0, 1),
        "A2_CPUS": (0, 0),
    }
    world.configure(gcp=[world.gcp_table()])
    done = daemons.command("quota", "--json", "--zone", "us-central1-a", "--machine-type", *asked.split())
    [report] = json.loads(done.stdout)["projects"]
    assert (report["fits"], done.returncode, said in " ".join(report["notes"])) == (fits, fits is False, True)
