"""Says which credentials are in use, and which permissions they lack that only a later instance would need."""

import contextlib

from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.lanes.aws.account import Account

_WITHOUT = {
    "DescribeInstanceTypes": "GPU types that are newer than the built-in table can be missed",
    "DescribeSpotPriceHistory": "spot instances have no price",
    "DescribeCapacityReservations": "alerts cannot say when a Capacity Block ends",
}


async def examine(step: str, account: Account, findings: Findings) -> None:
    with contextlib.suppress(WatchdogError):  # The listing has failed too, and has said why.
        region, *_ = await account.regions()
        findings.ok(step, f"credentials found ({account.credentials.source})")
        for action, loss in _WITHOUT.items():
            if await region.is_denied(action):
                findings.note(step, f"ec2:{action} is not allowed, so {loss}. Add it to the IAM policy.")
