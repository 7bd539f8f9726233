"""The GPUs and the list price of the instance types that are known without asking."""

import re
from typing import NamedTuple

from watchdog.lanes.aws.replies import InstanceType


class Gpus(NamedTuple):
    """The NVIDIA GPUs of an instance type. A part of a card counts as one."""

    number: int | None
    model: str | None = None


NO_GPUS = Gpus(0)

# On demand with Linux in us-east-1, in US dollars per hour, from public price lists of 2026-07-20.
# Each family has its GPU, and each of its sizes the number of GPUs and the price.
_FAMILIES: dict[str, tuple[str, dict[str, tuple[int, float | None]]]] = {
    "g4dn": ("T4", {
        "xlarge": (1, 0.526), "2xlarge": (1, 0.752), "4xlarge": (1, 1.204), "8xlarge": (1, 2.176),
        "16xlarge": (1, 4.352), "12xlarge": (4, 3.912), "metal": (8, 7.824),
    }),
    "g5": ("A10G", {
        "xlarge": (1, 1.006), "2xlarge": (1, 1.212), "4xlarge": (1, 1.624), "8xlarge": (1, 2.448),
        "16xlarge": (1, 4.096), "12xlarge": (4, 5.672), "24xlarge": (4, 8.144), "48xlarge": (8, 16.288),
    }),
    "g5g": ("T4g", {
        "xlarge": (1, 0.420), "2xlarge": (1, 0.556), "4xlarge": (1, 0.828), "8xlarge": (1, 1.372),
        "16xlarge": (2, 2.744), "metal": (2, 2.744),
    }),
    "g6": ("L4", {
        "xlarge": (1, 0.805), "2xlarge": (1, 0.978), "4xlarge": (1, 1.323), "8xlarge": (1, 2.014),
        "16xlarge": (1, 3.397), "12xlarge": (4, 4.602), "24xlarge": (4, 6.675), "48xlarge": (8, 13.350),
    }),
    "gr6": ("L4", {"4xlarge": (1, 1.539), "8xlarge": (1, 2.446)}),
    "g6f": ("L4", {"large": (1, 0.202), "xlarge": (1, 0.238), "2xlarge": (1, 0.475), "4xlarge": (1, 0.950)}),
    "gr6f": ("L4", {"4xlarge": (1, 1.066)}),
    "g6e": ("L40S", {
        "xlarge": (1, 1.861), "2xlarge": (1, 2.242), "4xlarge": (1, 3.004), "8xlarge": (1, 4.529),
        "16xlarge": (1, 7.577), "12xlarge": (4, 10.493), "24xlarge": (4, 15.066), "48xlarge": (8, 30.131),
    }),
    "g7": ("RTX PRO 4500", {
        "2xlarge": (1, 2.520), "4xlarge": (1, 3.042), "8xlarge": (1, 4.086), "12xlarge": (2, 7.128),
        "24xlarge": (4, 14.257), "48xlarge": (8, 28.513),
    }),
    "g7e": ("RTX PRO 6000", {
        "2xlarge": (1, 3.363), "4xlarge": (1, 3.998), "8xlarge": (1, 5.268), "12xlarge": (2, 8.286),
        "24xlarge": (4, 16.572), "48xlarge": (8, 33.144),
    }),
    "p3": ("V100", {"2xlarge": (1, 3.060), "8xlarge": (4, 12.240), "16xlarge": (8, 24.480)}),
    "p3dn": ("V100", {"24xlarge": (8, 31.212)}),
    "p4d": ("A100", {"24xlarge": (8, 21.958)}),
    "p4de": ("A100", {"24xlarge": (8, 27.447)}),
    "p5": ("H100", {"4xlarge": (1, 6.880), "48xlarge": (8, 55.040)}),
    "p5e": ("H200", {"48xlarge": (8, None)}),
    "p5en": ("H200", {"48xlarge": (8, 63.296)}),
    "p6-b200": ("B200", {"48xlarge": (8, 113.933)}),
    "p6-b300": ("B300", {"48xlarge": (8, 142.416)}),
    "p6e-gb200": ("GB200", {"36xlarge": (4, None)}),
}  # fmt: skip
_AMD = ("g4ad",)


def _row(instance_type: str) -> tuple[str, int, float | None] | None:
    family, _, size = instance_type.partition(".")
    model, sizes = _FAMILIES.get(family, ("", {}))
    return (model, *sizes[size]) if size in sizes else None


def known_gpus(instance_type: str) -> Gpus | None:
    """Returns `None` for a type that AWS has to be asked about."""
    if row := _row(instance_type):
        return Gpus(row[1], row[0])
    return NO_GPUS if instance_type.partition(".")[0] in _AMD else None


def described_gpus(described: InstanceType) -> Gpus:
    # Trainium chips are described as GPUs too.
    cards = [card for card in described.gpu_info.gpus if card.manufacturer.upper() == "NVIDIA"]
    if not cards:
        return NO_GPUS
    return Gpus(sum(card.count or card.logical_gpu_count or 1 for card in cards), cards[0].name or None)


def guessed_gpus(instance_type: str) -> Gpus:
    """Goes by the name alone. The probe counts the cards of a type that is named like those with GPUs."""
    return Gpus(None) if re.match(r"(g|gr|p)[0-9]", instance_type) else NO_GPUS


def list_price(instance_type: str) -> float | None:
    row = _row(instance_type)
    return row[2] if row else None
