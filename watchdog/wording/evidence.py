"""Says what an idle workload is doing instead, and gives the advice that fits."""

from typing import Literal

from watchdog.model import Alert, Evidence, Tier
from watchdog.model.facts import Idle
from watchdog.policy.verdict import EMPTY_MIB
from watchdog.text import when

# Below these, it is logging and housekeeping.
_NETWORK = 1e6
_DISK = 5e6
_CORES = 0.5
GIVE_BACK = "A process holds the memory and is not using the GPU: end it if it is no longer needed."


def _rate(bytes_per_second: float) -> str:
    return (
        f"{bytes_per_second / 1e9:.1f} GB/s"
        if bytes_per_second >= 1e9
        else f"{bytes_per_second / 1e6:.0f} MB/s"
    )


def _holds_memory(evidence: Evidence, gpus: int | None) -> bool:
    return (evidence.gpu_mib or 0) > EMPTY_MIB * (gpus or 1)


def observations(evidence: Evidence | None, gpus: int | None) -> list[str]:
    if evidence is None:
        return []
    found = [
        f"{what} {_rate(value)}"
        for what, value, least in (
            ("uploading at", evidence.sent, _NETWORK),
            ("downloading at", evidence.received, _NETWORK),
            ("disk busy at", evidence.disk, _DISK),
        )
        if value and value >= least
    ]
    if evidence.cores_busy is not None:
        busy, of = round(evidence.cores_busy + 0.001), f" of {evidence.cores:.0f}" if evidence.cores else ""
        found.append(
            "CPU quiet" if not busy else f"one core busy{of}" if busy == 1 else f"{busy}{of} cores busy"
        )
    if evidence.gpu_mib is not None:
        size = (
            f"{evidence.gpu_mib / 1024:.0f} GiB"
            if evidence.gpu_mib >= 1024
            else f"{evidence.gpu_mib:.0f} MiB"
        )
        holder = f" by {evidence.process}" if evidence.process else ""
        found.append(
            f"{size} of GPU memory held{holder}" if _holds_memory(evidence, gpus) else "no GPU memory held"
        )
    return [*found, "someone is logged in"] if evidence.people else found


def bottleneck(seen: Evidence) -> Literal["upload", "download", "disk", "one core", "cores"] | None:
    """Returns what a machine is most plainly doing in place of GPU work."""
    if max(seen.sent or 0, seen.received or 0) >= _NETWORK:
        return "upload" if (seen.sent or 0) >= (seen.received or 0) else "download"
    if (seen.disk or 0) >= _DISK:
        return "disk"
    if (seen.cores_busy or 0) >= _CORES:
        return "one core" if (seen.cores_busy or 0) < 1.5 else "cores"
    return None


def advice(alert: Alert, facts: Idle) -> str:
    if facts.cards:
        return GIVE_BACK
    return when(facts.never_worked, "It has never used its GPUs since it started. ") + _advice(alert, facts)


def _advice(alert: Alert, facts: Idle) -> str:
    is_committed = alert.subject.billing in ("reserved", "prepaid")
    release = "offer the GPUs to someone else" if is_committed else "release the GPUs"
    seen = alert.circumstances.evidence or Evidence()
    busy_with, loaded = bottleneck(seen), _holds_memory(seen, alert.subject.gpu_count)
    is_upload = facts.cpu_only_phase and "upload" in (alert.circumstances.phase or "").lower()
    # Packing and encrypting an upload keeps the CPU and the disk busy too.
    if busy_with == "upload" or (is_upload and busy_with not in (None, "download")):
        return "Uploads need no GPUs: move this step to a CPU machine."
    if busy_with == "disk" and loaded:
        return "It seems to wait on the disk: look for a slow checkpoint or data loader."
    if busy_with in ("download", "disk"):
        return "Moving data needs no GPUs: have it in place before they are rented."
    if busy_with and loaded:
        return "It seems to wait on the CPU: look for a CPU-only step, a slow data loader or a tiny model."
    if busy_with:
        step = "Work on one core" if busy_with == "one core" else "This CPU work"
        return f"{step} needs no GPUs: move it to a CPU machine, or check that it finds CUDA."
    is_known = seen.cores_busy is not None and seen.gpu_mib is not None
    if is_known and not loaded:
        return "Nothing is running: " + (
            "ask whoever is logged in." if seen.people else f"{release}, or start the work."
        )
    if facts.cpu_only_phase and (is_known or alert.tier is Tier.LOUD):
        step = "Uploads need" if is_upload else "This phase seems to need"
        return f"{step} no GPUs: move this step to a CPU machine."
    if is_known and facts.spikes:
        return "Model loaded, and used a little now and then: it may be a server with little traffic, or a notebook."
    if is_known and seen.people:
        return "Model loaded, and someone is logged in: ask them whether they still need it."
    if is_known and not alert.circumstances.phase:
        return "Model loaded, no requests: it may be a forgotten server or notebook, or a dead worker."
    return f"If it is finished or stuck, {release}." if alert.loud else "Check that it still needs them."
