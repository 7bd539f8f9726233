"""The one call to Vast.ai that the lane makes, and the shapes that it returns."""

from typing import Annotated, Any

from pydantic import Field

from watchdog.errors import WatchdogError
from watchdog.lanes.paging import all_pages
from watchdog.lanes.rows import Address, IfValid, SnakeRow, Text, read, read_each
from watchdog.transport.allowed import Allowed
from watchdog.transport.backoff import Backoff
from watchdog.transport.http import BearerToken, Reader, Response

# Vast.ai wants a second between two calls to the list.
GAP = 1.1
_PATH = "/api/v1/instances/"
# Whole rows are asked for: a column that cannot be selected would come back as null, with no error.
_QUERY = {"limit": "25", "order_by": '[{"col":"id","dir":"asc"}]'}
_KEY = 'Make a key with the permissions {"api":{"instance_read":{}}}.'

Port = Annotated[int, Field(gt=0, lt=65536)]


class Mapped(SnakeRow):
    """The host's port that leads to one of the container's."""

    port: Port = Field(alias="HostPort")


class Ports(SnakeRow):
    """The container's ports that can be reached directly."""

    ssh: list[Mapped] = Field(default_factory=list, alias="22/tcp")


class Instance(SnakeRow):
    """A rented container or VM, without its Jupyter token, environment, start-up script, arguments and errors."""

    id: Text
    label: Text = ""
    actual_status: Text = ""
    intended_status: Text = ""
    num_gpus: Annotated[int, Field(lt=1000)]
    gpu_name: Text = ""
    gpu_arch: Text = "nvidia"
    gpu_util: IfValid[float] = None
    """One percentage for all its cards. It keeps its last value on an instance that is not running."""
    dph_total: IfValid[float] = None
    """Dollars an hour for the whole instance: `dph_base` and its storage."""
    dph_base: IfValid[float] = None
    is_bid: bool = False
    start_date: IfValid[float] = None
    end_date: IfValid[float] = None
    image_runtype: Text = ""
    public_ipaddr: IfValid[Address] = None
    ports: IfValid[Ports] = None
    ssh_host: IfValid[Address] = None
    ssh_port: IfValid[Port] = None

    @property
    def title(self) -> str:
        return self.label or self.id

    @property
    def lineage(self) -> str:
        return f"vast:{self.id}"

    @property
    def run(self) -> str:
        return f"{self.lineage}:{int(self.start_date or 0)}"


class _Page(SnakeRow):
    """One page of the list of instances."""

    instances: list[Any]
    next_token: str = ""


class Vast:
    """A read-only client for one Vast.ai account."""

    ALLOWED = Allowed((_PATH,))

    def __init__(self, url: str, key: str) -> None:
        self._reader = Reader(url, BearerToken(key), self.ALLOWED, gap=GAP)
        self._throttled = Backoff(GAP)

    async def instances(self) -> tuple[list[Instance], dict[str, str]]:
        """Returns the instances, and why each of the others cannot be read."""
        self._throttled.check()
        rows = await all_pages(self._page, "Vast.ai's list of instances")
        self._throttled.succeeded()
        return read_each(Instance, rows, "An instance", "vast")

    async def aclose(self) -> None:
        await self._reader.aclose()

    async def _page(self, token: str) -> tuple[list[Any], str]:
        response = await self._reader.get(_PATH, _QUERY | ({"after_token": token} if token else {}))
        body = response.json()
        if response.status == 429:
            error = WatchdogError(
                "Vast.ai is throttling the list of instances, which may be asked for once a second. "
                "Slow down the account's other tools, or set a longer discover_every."
            )
            self._throttled.failed(error, response.retry_after or 0)
            raise error
        if response.status != 200 or body is None or not body.get("success", True):
            raise _failure(response)
        page = read(_Page, body, "The list of instances")
        return page.instances, page.next_token


def _failure(response: Response) -> WatchdogError:
    status, body = response.status, response.json()
    texts = ((body or {}).get(key) for key in ("msg", "message", "detail", "error"))
    said = next((text[:150] for text in texts if text and isinstance(text, str)), "no reason given")
    code = (body or {}).get("error")
    if any(sign in response.body.lower() for sign in (b"two factor", b"session expired")):
        fix = f"This key needs a two-factor session, which a daemon cannot keep. {_KEY}"
    elif code == "auth_error" or status == 401:  # A revoked key can also give 404.
        fix = f"The API key is wrong, was revoked or may not read instances. {_KEY}"
    elif status == 403:
        fix = f"The API key may not read instances. {_KEY}"
        fix = "A firewall refused this host; the key may be fine." if body is None else fix
    elif code == "deprecated_endpoint":
        fix = "The key is fine, but this form of the API has been retired. Upgrade the watchdog."
    elif status in (404, 410) or (body is None and status < 400):
        fix = "Check api_url, which has no path: https://console.vast.ai."
    else:
        fix = response.advice or "It is tried again."
    return WatchdogError(f"Vast.ai answered {status} ({'not in JSON' if body is None else said}). {fix}")
