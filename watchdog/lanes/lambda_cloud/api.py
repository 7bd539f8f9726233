"""The one call to Lambda that the lane makes, and the shapes that it returns."""

from typing import Any

from pydantic import AwareDatetime, Field

from watchdog.errors import WatchdogError
from watchdog.lanes.paging import all_pages
from watchdog.lanes.rows import Address, IfValid, SnakeRow, Text, read, read_each
from watchdog.transport.allowed import Allowed
from watchdog.transport.backoff import Backoff
from watchdog.transport.http import BearerToken, Reader, Response

# Lambda allows about one request a second.
GAP = 1.1
_PATH = "/api/v1/instances"
_ADDRESS = "Check api_url, which has no path: https://cloud.lambda.ai, or https://cloud.lambda.com."
_BAD_KEY = "The API key is wrong, has expired or was deleted. Make another in the console, under API keys."
_BY_CODE = {
    "global/invalid-api-key": _BAD_KEY,
    "global/account-inactive": "The key is fine. Verify the account's e-mail address and payment method.",
    "global/forbidden": "The key may not list instances. Give its identity the role instance-reader.",
}


class Specs(SnakeRow):
    """The hardware of an instance type."""

    gpus: int


class InstanceType(SnakeRow):
    """What an instance has, and costs."""

    specs: Specs
    gpu_description: Text = ""
    price_cents_per_hour: IfValid[float] = None


class Region(SnakeRow):
    """Where an instance is."""

    name: Text = ""


class Tag(SnakeRow):
    """A label on an instance."""

    key: Text = ""
    value: Text = ""


class Instance(SnakeRow):
    """A Lambda instance, without its Jupyter token and URL."""

    id: Text
    name: Text = ""
    status: Text
    instance_type: InstanceType
    region: Region = Field(default_factory=Region)
    ip: IfValid[Address] = None
    private_ip: IfValid[Address] = None
    first_healthy: IfValid[AwareDatetime] = None
    tags: list[Tag] = Field(default_factory=list)
    ssh_key_names: list[Text] = Field(default_factory=list)


class _Page(SnakeRow):
    """One page of the list of instances. An earlier form of the API has no token."""

    data: list[Any]
    page_token: str = ""


class LambdaCloud:
    """A read-only client for one Lambda account."""

    ALLOWED = Allowed((_PATH,))

    def __init__(self, url: str, key: str) -> None:
        self._reader = Reader(url, BearerToken(key), self.ALLOWED, gap=GAP)
        self._throttled = Backoff(GAP)

    async def instances(self) -> tuple[list[Instance], dict[str, str]]:
        """Returns the instances of all regions, and why each of the others cannot be read."""
        self._throttled.check()
        rows = await all_pages(self._page, "Lambda's list of instances")
        self._throttled.succeeded()
        return read_each(Instance, rows, "An instance", "lambda")

    async def aclose(self) -> None:
        await self._reader.aclose()

    async def _page(self, token: str) -> tuple[list[Any], str]:
        response = await self._reader.get(_PATH, {"page_token": token} if token else None)
        body = response.json()
        if response.status == 429:
            error = WatchdogError(
                "Lambda is throttling this key, which may make about one request a second. "
                "Slow down the account's other tools, or set a longer discover_every."
            )
            self._throttled.failed(error, response.retry_after or 0)
            raise error
        if response.status != 200 or body is None:
            raise _failure(response)
        page = read(_Page, body, "The list of instances")
        return page.data, page.page_token


def _failure(response: Response) -> WatchdogError:
    error = (response.json() or {}).get("error")
    elsewhere = response.status < 400 or response.status in (404, 410)
    fix = _ADDRESS if elsewhere else _BAD_KEY if response.status == 401 else response.advice
    if not isinstance(error, dict):
        if response.status == 403:
            fix = "A firewall refused this host; the key may be fine."
        return WatchdogError(f"Lambda answered {response.status}, and not as its API does. {fix}")
    code = str(error.get("code", ""))
    if code.startswith("provider/"):
        fix = "The fault is on their side. It is tried again."
    fix = _BY_CODE.get(code) or fix or str(error.get("suggestion") or "")[:200]
    return WatchdogError(
        f"Lambda answered {response.status} ({str(error.get('message', code))[:150]}). {fix}"
    )
