"""A stand-in for RunPod's REST v2."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

from watchdog.demo.server import Reply, Request, StandIn

# Every pod has these too, and the watchdog has no use for them.
_UNREAD = {
    "actions": [],
    "args": "",
    "cloud": "SECURE",
    "cudaVersion": None,
    "disk": 40,
    "globalNetworking": {"enabled": False},
    "image": "example/trainer:1",
    "locked": False,
    "ports": ["22/tcp"],
    "registry": None,
    "template": None,
}


def timestamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def page(pods: list[dict[str, Any]], next_cursor: str | None = None) -> dict[str, Any]:
    """Returns a page of the list, whose rows lack what only a call for the one pod tells."""
    return {
        "pods": [pod | {"runtime": None, "ssh": pod["ssh"] | {"direct": None}} for pod in pods],
        "pagination": {"hasNextPage": next_cursor is not None, "nextCursor": next_cursor},
    }


class Runpod(StandIn):
    """A simulated RunPod account and its pods."""

    def __init__(self) -> None:
        super().__init__()
        self.key = f"rpa_{secrets.token_hex(20)}"
        self.pods: list[dict[str, Any]] = []

    def add_pod(self, name: str, port: int | None, gpus: int = 1, **more: Any) -> dict[str, Any]:
        direct = port and {"host": "127.0.0.1", "port": port, "username": "root", "command": "ssh"}
        pod = {
            "id": secrets.token_hex(7),
            "name": name,
            "status": "RUNNING",
            "gpu": {"id": "NVIDIA H200", "count": gpus, "vcpuCount": 24 * gpus, "memory": 250 * gpus},
            "cost": round(3.99 * gpus, 2),
            "dataCenterId": "EU-RO-1",
            "createdAt": timestamp(time.time() - 3660),
            "startedAt": timestamp(time.time() - 3600),
            "env": {"HF_TOKEN": "pod-environment-secret"},
            "mounts": {},
            "ssh": {"direct": direct, "proxy": None},
            "runtime": {"uptime": 3600, "ports": []},
            **_UNREAD,
            **more,
        }
        if not gpus:
            del pod["gpu"]
        self.pods.append(pod)
        return pod

    def answer(self, request: Request) -> Reply:
        replies = {"/v2/pods": page(self.pods)} | {f"/v2/pods/{pod['id']}": pod for pod in self.pods}
        if request.method != "GET" or request.path not in replies:
            return self.refuse(request)
        return Reply(200, replies[request.path])
