"""What the name of an extended resource says: GPUs, parts of them, or something else."""

import re
from collections import Counter
from enum import Enum, auto
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator

WHOLE = "nvidia.com/gpu"
_QUANTITY = re.compile(r"\+?([0-9]{1,18}(?:\.[0-9]{1,9})?(?:[eE][+-]?[0-9])?)(m|[kMGT]|[KMGT]i)?")
_SCALES = {None: 1.0, "m": 0.001}
_SCALES |= {unit: 1000.0**power for power, unit in enumerate("kMGT", 1)}
_SCALES |= {f"{unit}i": 1024.0**power for power, unit in enumerate("KMGT", 1)}

# Every device class can be asked for as a resource.
_DEVICE_CLASSES = tuple(f"deviceclass.resource.kubernetes.io/{kind}.nvidia.com" for kind in ("gpu", "mig"))
# HAMi's megabytes and percentages, and the like from Volcano, Alibaba, Tencent and Koordinator.
_PORTION = re.compile(
    r"nvidia\.com/v?gpu-?(mem|core).*|volcano\.sh/(vgpu-|gpu-mem).*|(aliyun|alibabacloud)\.com/gpu-(mem|core).*"
    r"|tencent\.com/vcuda-.*|tke\.cloud\.tencent\.com/qgpu-.*|koordinator\.sh/gpu[-.].*"
)
# NVIDIA's network cards and fabric, and HAMi's priority.
_NO_GPU = re.compile(
    r"nvidia\.com/(priority|.*(hostdev|mlnx|sriov|rdma|roce|infiniband|nvswitch|imex).*"
    r"|(.*[-_.])?(nics?|ib|[svp]f|rail|eth|net|cx)([-_.0-9].*)?)",
    re.IGNORECASE,
)
_CARDS = re.compile(
    r"nvidia\.com/.*(gpu|mig|\.shared|[0-9]g\.[0-9]+gb|tesla|geforce|quadro|titan|[rg]tx"
    r"|(?<![a-z])((g[abhv]|tu|ad|[abhklmptv])[0-9]{2}|[lt]4|a2)).*",
    re.IGNORECASE,
)
_SLICE = re.compile(r"(?<![a-z])mig(?![a-z])|[0-9]g\.[0-9]+gb", re.IGNORECASE)


class Meaning(Enum):
    """What a resource counts, going by its name."""

    CARDS = auto()
    """NVIDIA's cards, slices or replicas."""
    RENAMED = auto()
    """Under NVIDIA's domain, where its device plug-in can give cards any name, and so can its network plug-in."""
    PORTION = auto()
    """Memory or time on a shared card."""
    FOREIGN = auto()
    """Some other GPU resource, such as another maker's."""


@lru_cache(maxsize=1024)
def meaning(name: str) -> Meaning | None:
    """Returns `None` for a resource that has nothing to do with GPUs."""
    if _PORTION.fullmatch(name):
        return Meaning.PORTION
    if name in _DEVICE_CLASSES:
        return Meaning.CARDS
    if not name.startswith("nvidia.com/"):
        return Meaning.FOREIGN if "/" in name and re.search("gpu|nvidia", name, re.IGNORECASE) else None
    if _NO_GPU.fullmatch(name):
        return Meaning.RENAMED if _CARDS.fullmatch(name) else None
    return Meaning.CARDS if _CARDS.fullmatch(name) else Meaning.RENAMED


def is_slice(name: str) -> bool:
    """Says whether the name of a resource or of a product is that of a MIG slice."""
    return bool(_SLICE.search(name))


def only(amounts: Counter[str], *meanings: Meaning) -> Counter[str]:
    return Counter({name: amount for name, amount in amounts.items() if amount and meaning(name) in meanings})


def _gpus_only(resources: object) -> object:
    if not isinstance(resources, dict):
        return resources
    found = ((name, _QUANTITY.fullmatch(str(value))) for name, value in resources.items() if meaning(name))
    return {name: round(float(amount[1]) * _SCALES[amount[2]]) if amount else None for name, amount in found}


Amounts = Annotated[dict[str, int], BeforeValidator(_gpus_only)]
"""A list of resources, without those that have nothing to do with GPUs."""
