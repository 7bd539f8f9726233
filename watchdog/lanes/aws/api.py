"""The EC2 actions that the lane uses. Every action works by GET, so the list here is what keeps it read-only."""

import time
from typing import Any

import anyio

from watchdog import clock
from watchdog.errors import WatchdogError
from watchdog.lanes.aws import refusals, replies
from watchdog.lanes.aws.refusals import Refused
from watchdog.lanes.aws.replies import Instance
from watchdog.lanes.paging import all_pages
from watchdog.lanes.rows import R, read, read_each
from watchdog.transport.allowed import Allowed
from watchdog.transport.aws_auth import AwsCredentials, RegionSigner
from watchdog.transport.backoff import Backoff
from watchdog.transport.http import Reader

_VERSION = "2016-11-15"
# The account's bucket of requests fills again within this long.
_FIRST_THROTTLE_WAIT = 5


class Ec2:
    """A read-only client for one region."""

    # Not every Describe is harmless: one gives out an instance's start-up script.
    ALLOWED = Allowed(
        ("/",),
        (
            "DescribeCapacityReservations",
            "DescribeInstanceTypes",
            "DescribeInstances",
            "DescribeRegions",
            "DescribeSpotPriceHistory",
        ),
    )

    def __init__(self, region: str, url: str | None, credentials: AwsCredentials) -> None:
        self.region = region
        self._credentials = credentials
        self._reader = Reader(url or endpoint(region), RegionSigner(credentials, "ec2", region), self.ALLOWED)
        self._throttled = Backoff(_FIRST_THROTTLE_WAIT)
        # Instances that an AWS service runs bill like any other, and are hidden unless they are asked for.
        self._managed = {"IncludeManagedResources": "true"}

    async def instances(self) -> tuple[list[Instance], dict[str, str]]:
        """Returns the instances, and why each of the others cannot be read."""
        self._throttled.check()
        params = {"MaxResults": "1000"} | self._managed
        try:
            launches = await self._all("DescribeInstances", params, "reservationSet", replies.Reservation)
        except Refused as error:
            if error.code in refusals.THROTTLES:
                self._throttled.failed(error)
            if error.code != "UnknownParameter" or not self._managed:
                raise
            self._managed = {}
            return await self.instances()
        self._throttled.succeeded()
        rows = (row for launch in launches for row in launch.instances_set)
        return read_each(Instance, rows, "An instance", "aws", "instanceId", self.region)

    async def instance_type(self, name: str) -> replies.InstanceType:
        # One type that AWS does not know would fail a call for many.
        params = {"InstanceType.1": name}
        for each in await self._all("DescribeInstanceTypes", params, "instanceTypeSet", replies.InstanceType):
            if each.instance_type == name:
                return each
        raise WatchdogError(f"AWS does not describe {name}.")

    async def spot_price(self, instance_type: str, zone: str, *, windows: bool) -> float:
        """Returns the price that is in force."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(clock.now().epoch))
        params = {
            "InstanceType.1": instance_type,
            "AvailabilityZone": zone,
            "ProductDescription.1": "Windows" if windows else "Linux/UNIX",
            "StartTime": now,
            "EndTime": now,
        }
        rows = await self._all("DescribeSpotPriceHistory", params, "spotPriceHistorySet", replies.SpotPrice)
        if ours := [
            row for row in rows if (row.instance_type, row.availability_zone) == (instance_type, zone)
        ]:
            return max(ours, key=lambda row: row.timestamp).spot_price
        raise WatchdogError(f"AWS has no spot price for {instance_type} in {zone}.")

    async def reservation_end(self, reservation: str) -> float | None:
        action, params = "DescribeCapacityReservations", {"CapacityReservationId.1": reservation}
        rows = await self._all(action, params, "capacityReservationSet", replies.CapacityReservation)
        ends = (row.end_date for row in rows if row.capacity_reservation_id == reservation)
        return next((end.timestamp() for end in ends if end), None)

    async def region_names(self) -> list[str]:
        return [
            row.region_name for row in await self._all("DescribeRegions", {}, "regionInfo", replies.Region)
        ]

    async def is_denied(self, action: str) -> bool:
        try:
            await self._ask(action, {"DryRun": "true"})
        except Refused as error:
            return error.code == refusals.DENIED
        return False

    async def aclose(self) -> None:
        await self._reader.aclose()

    async def _all(self, action: str, params: dict[str, str], field: str, kind: type[R]) -> list[R]:
        """Returns the rows of the set `field`, from every page."""

        async def page(token: str) -> tuple[list[R], str]:
            reply = await self._ask(action, params | ({"NextToken": token} if token else {}))
            rows, more = reply.get(field) or [], str(reply.get("nextToken") or "")
            if not isinstance(rows, list) or not (field in reply or more):
                raise WatchdogError(f"The reply to {action} has no {field}. The API may have changed.")
            return [read(kind, row, f"The reply to {action}") for row in rows], more

        return await all_pages(page, f"The reply to {action}")

    async def _ask(self, action: str, params: dict[str, str], *, may_renew: bool = True) -> dict[str, Any]:
        response = await self._reader.get("/", {"Action": action, "Version": _VERSION} | params)
        if response.status == 200:
            # A full page is some megabytes of XML.
            document = await anyio.to_thread.run_sync(replies.parse, response.body, abandon_on_cancel=True)
            if isinstance(reply := document.get(f"{action}Response"), dict):
                return reply
        error = Refused(action, response)
        if error.code in refusals.EXPIRED and may_renew:
            self._credentials.forget()
            return await self._ask(action, params, may_renew=False)
        raise error


def endpoint(region: str) -> str:
    return f"https://ec2.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
