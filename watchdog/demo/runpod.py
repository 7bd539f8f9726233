"""A stand-in for RunPod's REST v2."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

from watchdog.demo.server import Reply, Request, StandIn


def timestamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Reply:
    body = {"title": "Error", "status": status, "detail": detail}
    return Reply(status, body, {"Content-Type": "application/problem+json", **(headers or {})})


class Runpod(StandIn):
    def __init__(self) -> None:
        super().__init__()
        self.key = f"rpa_{secrets.token_hex(20)}"
        self.pods: list[dict[str, Any]] = []
        self.page_size: int | None = 1000
        """`None` is the earlier form of the API, with no pages and with whole rows in the list."""
        self.calls_left = 100_000
        self.calls_a_day: int | None = None
        """`None` is a caller that is exempt from quotas."""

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
        parts = request.path.split("/")[1:]
        if request.method != "GET" or parts[:2] != ["v2", "pods"] or len(parts) > 3:
            return self.refuse(request)
        if request.headers.get("User-Agent", "python").lower().startswith("python"):
            return Reply(403, b"error code: 1010", {"Content-Type": "text/plain"})
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return problem(401, "missing bearer token")
        if self.calls_left <= 0:
            return problem(429, "rate limit exceeded for the minute window", {"Retry-After": "60"})
        self.calls_left -= 1
        headers = {"RateLimit": f'"minute";r={self.calls_left};t=60, "day";r=40000;t=80000'}
        if self.calls_a_day:
            headers["RateLimit-Policy"] = f'"minute";q=180;w=60, "day";q={self.calls_a_day};w=86400'
        if len(parts) == 2:
            return Reply(200, self._list(request.query), headers)
        pod = next((pod for pod in self.pods if pod.get("id") == parts[2]), None)
        return Reply(200, pod, headers) if pod else problem(404, "resource not found")

    def _list(self, query: dict[str, str]) -> dict[str, Any]:
        pods = [pod for pod in self.pods if "cluster" not in pod or query.get("includeClusterPods") == "true"]
        if self.page_size is None:
            return {"pods": pods}
        start = int(query.get("cursor", 0))
        end = start + self.page_size
        return {
            "pods": [
                pod | {"runtime": None, "ssh": {"direct": None, "proxy": None}} for pod in pods[start:end]
            ],
            "pagination": {
                "hasNextPage": end < len(pods),
                "nextCursor": str(end) if end < len(pods) else None,
            },
        }
