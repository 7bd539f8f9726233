"""The GPUs and the list price of a machine type."""

import re
from typing import Literal

Model = Literal["standard", "spot", "flex-start", "reservation-bound"]
"""A provisioning model: the terms on which a VM is bought."""

# On demand in us-central1, in US dollars per hour, from public price lists of 2026-07-30.
# Other regions cost up to about 30% more, so every price from here is shown as an estimate.
_PER_MACHINE = {
    "a2-megagpu-16g": 55.7395,
    "a3-highgpu-8g": 88.49,
    "a3-megagpu-8g": 93.40,
    "a3-ultragpu-8g": 84.81,
    "g2-standard-4": 0.7068,
    "g2-standard-8": 0.8536,
    "g2-standard-12": 1.0004,
    "g2-standard-16": 1.1472,
    "g2-standard-32": 1.7344,
    "g4-standard-6": 0.5596,
    "g4-standard-12": 1.125,
    "g4-standard-24": 2.25,
}
# The other sizes of these families cost the same for each GPU.
_PER_GPU = {
    "a2-highgpu": 3.6734,
    "a2-ultragpu": 5.0688,
    "a3-highgpu": 11.0612,
    "g2-standard": 1.0004,
    "g4-standard": 4.4999,
}
_N1_PER_CPU = 0.0475
_N1_PER_GPU = {"T4": 0.35, "P4": 0.60, "P100": 1.46, "V100": 2.48}
# These families have a published rate for each model, here for eight GPUs. That of reservations is calendar mode's.
_BY_MODEL: dict[str, dict[Model, float]] = {
    "a3-highgpu": {"spot": 52.79, "flex-start": 38.32, "reservation-bound": 41.60},
    "a3-megagpu": {"spot": 50.44, "flex-start": 40.32, "reservation-bound": 44.00},
    "a3-ultragpu": {"spot": 50.80, "flex-start": 42.40, "reservation-bound": 59.36},
    "a4-highgpu": {"spot": 39.63, "flex-start": 64.44, "reservation-bound": 90.22},
}
# The others' spot prices were 35% to 57% of list.
_SPOT = 0.45

_FAMILY_GPU = {
    "a2": "A100",
    "a3-ultragpu": "H200",
    "a3": "H100",
    "a4": "B200",
    "a4x-maxgpu": "GB300",
    "a4x": "GB200",
    "g2": "L4",
    "g4": "RTX PRO 6000",
}
_CPUS_PER_GPU = {"g2": 12, "g4": 48}


def built_in_gpus(machine_type: str) -> tuple[int, str | None]:
    series, _, rest = machine_type.partition("-")
    name = _FAMILY_GPU.get(f"{series}-{rest.partition('-')[0]}") or _FAMILY_GPU.get(series)
    if found := re.search(r"gpu-(\d{1,3})g(?:-|$)", machine_type):
        return int(found[1]), name
    if series in _CPUS_PER_GPU and (found := re.search(r"-(\d{1,4})(?:-|$)", machine_type)):
        gpus, spare = divmod(int(found[1]), _CPUS_PER_GPU[series])
        return 1 if spare else gpus, name
    return 0, None


def accelerator_name(accelerator_type: str) -> str | None:
    """Returns a GPU's short name, such as `H100` for `nvidia-h100-80gb`, or `None` for a TPU and its like."""
    name = accelerator_type.rpartition("/")[2]
    if not name.startswith("nvidia-"):
        return None
    return re.sub(r"^nvidia-(tesla-)?|-mega|-\d+gb|-vws", "", name).replace("-", " ").upper()


def price(machine_type: str, gpus: int, gpu_name: str | None, model: Model = "standard") -> float | None:
    machine_type = machine_type.removesuffix("-nolssd")
    family, _, size = machine_type.rpartition("-")
    if rate := _BY_MODEL.get(family, {}).get(model):
        return round(rate * gpus / 8, 4)
    if machine_type in _PER_MACHINE:
        listed = _PER_MACHINE[machine_type]
    elif family in _PER_GPU:
        listed = _PER_GPU[family] * gpus
    elif (
        family.startswith("n1-")
        and size.isdecimal()
        and "custom" not in family
        and (gpu_name in _N1_PER_GPU or not gpus)
    ):
        listed = _N1_PER_CPU * int(size) + _N1_PER_GPU.get(gpu_name or "", 0) * gpus
    else:
        return None
    return round(listed * (_SPOT if model == "spot" else 1), 4)
