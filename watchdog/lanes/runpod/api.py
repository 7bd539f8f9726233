"""The RunPod calls that the lane makes, within the account's rate limits."""

import re
from typing import Any
from urllib.parse import quote

import anyio
from pydantic import AwareDatetime, Field

from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES
from watchdog.lanes.paging import PackedRows
from watchdog.lanes.rows import Row, Text, read
from watchdog.transport.allowed import Allowed
from watchdog.transport.http import Reader, Response

# The limits are the user's, shared with their other tools, so pod details never take the last of one.
_RESERVE = 10
# The share of each quota that reading pods one by one may take.
_SHARE = 0.25
_LARGEST_PAGE = 1000
_ADDRESS = "https://api.runpod.io"
_QUOTA = re.compile(r"\bq=([1-9]\d{0,8});\s*w=(\d{1,9})")
_WINDOW = re.compile(r"\br=(\d{1,9});\s*t=(\d{1,9})")


class Gpus(Row):
    """The type and count of a pod's GPUs."""

    id: Text = ""
    count: int | None = None


class SshTarget(Row):
    """The address and user for SSH to a pod."""

    host: Text
    port: int
    username: Text = "root"


class Ssh(Row):
    """The ways to reach a pod over SSH."""

    direct: SshTarget | None = None


class Port(Row):
    """A pod's port, and the public address that it is mapped to."""

    private: int | None = None
    public: int | None = None
    ip: Text | None = None
    type: str = "tcp"


class GpuUse(Row):
    """RunPod's own utilisation figure for one GPU."""

    util: float | None = None


class Runtime(Row):
    """The live state of a pod's container."""

    uptime: float = 0
    """The seconds since the container started."""
    gpus: list[GpuUse] = Field(default_factory=list)
    ports: list[Port] = Field(default_factory=list)


class Volume(Row):
    """A pod's disk, with its size in GB."""

    size: float = 0


class Mounts(Row):
    """The storage that is attached to a pod."""

    persistent: Volume = Field(default_factory=Volume)


class Tag(Row):
    """A label on a pod."""

    key: Text = ""
    value: Text = ""


class CostCenter(Row):
    """The team that a pod is charged to."""

    value: Text = ""


class Pod(Row):
    """A RunPod pod: a rented container, usually with GPUs."""

    id: Text
    name: Text = ""
    status: Text
    gpu: Gpus | None = None
    cost: float | None = None
    started_at: AwareDatetime | None = None
    data_center_id: Text = ""
    ssh: Ssh = Field(default_factory=Ssh)
    runtime: Runtime | None = None
    mounts: Mounts = Field(default_factory=Mounts)
    tags: list[Tag] = Field(default_factory=list)
    cost_center: CostCenter = Field(default_factory=CostCenter)

    @property
    def title(self) -> str:
        return self.name or self.id

    @property
    def started(self) -> float | None:
        return self.started_at.timestamp() if self.started_at else None

    @property
    def labels(self) -> dict[str, str]:
        team = {"cost-center": self.cost_center.value} if self.cost_center.value else {}
        return team | {tag.key: tag.value for tag in self.tags if tag.key}


class _Pagination(Row):
    """Where the next page of a list starts."""

    has_next_page: bool = False
    next_cursor: str = ""


class _Page(Row):
    """One page of the list of pods."""

    pods: list[Any]
    pagination: _Pagination = Field(default_factory=_Pagination)


class Runpod:
    """A read-only client for RunPod's REST API, which keeps within the account's rate limits."""

    ALLOWED = Allowed(("/v2/pods", "/v2/pods/{id}"))

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._blocked_until = 0.0
        self._low_until = 0.0
        self._page_size = _LARGEST_PAGE
        self.seconds_per_call = 0.0
        """The pace that the account's quotas allow, kept up for ever."""

    @property
    def has_calls_to_spare(self) -> bool:
        return anyio.current_time() >= max(self._blocked_until, self._low_until)

    async def pods(self) -> list[Any]:
        rows = PackedRows[Any]("RunPod's list of pods")
        cursors = [""]
        while len(cursors) <= MOST_PAGES:
            params = {"includeClusterPods": "true", "limit": str(self._page_size)}
            response = await self._get("/v2/pods", params | ({"cursor": cursors[-1]} if cursors[-1] else {}))
            if response.status == 413 and self._page_size > 1:
                # A cursor is good only for the size that gave it, so the list starts again.
                self._page_size //= 2
                return await self.pods()
            body = _body(response, f"Check api_url, which has no path: {_ADDRESS}.")
            page = read(_Page, body, "The list of pods")
            rows.add(page.pods)
            if not page.pagination.has_next_page:
                return rows.unpacked()
            if page.pagination.next_cursor in cursors:
                break
            cursors.append(page.pagination.next_cursor)
        raise WatchdogError("RunPod's list of pods never came to its last page.")

    async def pod(self, pod_id: str) -> Pod:
        response = await self._get(f"/v2/pods/{quote(pod_id, safe='')}", None)
        return read(Pod, _body(response, "It may just have been deleted."), "A pod")

    async def _get(self, path: str, params: dict[str, str] | None) -> Response:
        if anyio.current_time() >= self._blocked_until:
            response = await self._reader.get(path, params)
            self._note_limits(response)
            if response.status != 429:
                return response
        raise WatchdogError(
            "RunPod's rate limit is used up. It is shared with the account's other tools; "
            "a longer discover_every uses less of it."
        )

    def _note_limits(self, response: Response) -> None:
        now = anyio.current_time()
        if quotas := _QUOTA.findall(response.headers.get("ratelimit-policy", "")):
            self.seconds_per_call = max(int(window) / (int(quota) * _SHARE) for quota, window in quotas)
        for remaining, reset in _WINDOW.findall(response.headers.get("ratelimit", "")):
            if int(remaining) <= _RESERVE:
                self._low_until = max(self._low_until, now + int(reset))
            if int(remaining) == 0:
                self._blocked_until = max(self._blocked_until, now + int(reset))
        if response.status == 429:
            self._blocked_until = now + (60 if response.retry_after is None else response.retry_after)


def _body(response: Response, if_missing: str) -> dict[str, Any]:
    body = response.json()
    if response.status == 200 and body is not None:
        return body
    if body is None:
        fixes = {
            403: "Its firewall refused this host; the key may be fine.",
            404: if_missing,
            410: if_missing,
        }
        fix = fixes.get(response.status, response.advice)
        raise WatchdogError(f"RunPod answered {response.status}, and not in JSON. {fix}")
    fix = {
        401: "The API key is wrong or has expired (new keys last 30 days by default). Make a read-only one.",
        403: "Give the API key read access to pods.",
        404: if_missing,
        410: if_missing,
        413: "Even one pod is too much for a reply. Look for one with a huge environment.",
    }.get(response.status, response.advice)
    raise WatchdogError(f"RunPod answered {response.status} ({str(body.get('detail', ''))[:150]}). {fix}")
