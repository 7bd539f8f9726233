"""The terms on which a VM was bought, which decide its price and the quotas that it counts against."""

from watchdog.lanes.gcp.api import Instance
from watchdog.lanes.gcp.machines import Model

_MODELS: dict[str, Model] = {
    "SPOT": "spot",
    "FLEX_START": "flex-start",
    "RESERVATION_BOUND": "reservation-bound",
}
# A GPU VM that Google deletes within this long counts as preemptible for quotas.
_SHORT_RUN = 7 * 86400
_KEPT_AT_THE_END = ("", "STOP", "INSTANCE_TERMINATION_ACTION_UNSPECIFIED")


def model(vm: Instance) -> Model:
    named = _MODELS.get(vm.scheduling.provisioning_model)
    return named or ("spot" if vm.scheduling.preemptible else "standard")


def words(vm: Instance) -> str:
    """Returns what a message says of the terms, after the VM's zone."""
    return "" if model(vm) == "standard" else f", {model(vm)}"


def takes_preemptible_quota(vm: Instance, gpus: int) -> bool:
    if model(vm) in ("spot", "flex-start"):
        return True
    limits, started = vm.scheduling, vm.last_start_timestamp
    seconds: float = limits.max_run_duration.seconds
    if limits.termination_time and started:
        seconds = (limits.termination_time - started).total_seconds()
    is_short = limits.instance_termination_action not in _KEPT_AT_THE_END and 0 < seconds <= _SHORT_RUN
    return bool(gpus) and is_short and not is_reserved(vm)


def is_reserved(vm: Instance) -> bool:
    consumed = vm.resource_status.reservation_consumption_info.consumed_reservation
    return bool(consumed) or model(vm) == "reservation-bound"
