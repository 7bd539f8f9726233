"""A stand-in for RunPod's REST v2."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

from watchdog.demo.server import Reply, Request, StandIn


def timestamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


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
            "gpu": {"id": "NVIDIA H200", "count": gpus},
            "cost": round(3.99 * gpus, 2),
            "dataCenterId": "EU-RO-1",
            "startedAt": timestamp(time.time() - 3600),
            "env": {"HF_TOKEN": "pod-environment-secret"},
            "ssh": {"direct": direct, "proxy": None},
            "runtime": {"uptime": 3600, "ports": []},
            **more,
        }
        self.pods.append(pod)
        return pod

    def answer(self, request: Request) -> Reply:
        replies = {"/v2/pods": {"pods": self.pods}} | {f"/v2/pods/{pod['id']}": pod for pod in self.pods}
        if request.method != "GET" or request.path not in replies:
            return self.refuse(request)
        return Reply(200, replies[request.path])
