"""The parts of the Google stand-in that serve buckets, quotas and machine types."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from watchdog.demo.gcp import Gcp, error
from watchdog.demo.server import Reply, Request

_TYPES = {
    "n1-standard-8": (8, None),
    "g2-standard-4": (4, ("nvidia-l4", 1)),
    "g2-standard-8": (8, ("nvidia-l4", 1)),
    "a2-highgpu-2g": (24, ("nvidia-tesla-a100", 2)),
    "a3-highgpu-8g": (208, ("nvidia-h100-80gb", 8)),
}


def _machine_type(name: str) -> dict[str, Any]:
    cpus, gpus = _TYPES[name]
    cards = (
        {"accelerators": [{"guestAcceleratorType": gpus[0], "guestAcceleratorCount": gpus[1]}]}
        if gpus
        else {}
    )
    return {"name": name, "guestCpus": cpus, **cards}


class GoogleCloud(Gcp):
    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[str, tuple[bytes, float]] = {}
        self.forbidden_buckets: set[str] = set()
        self.quotas: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        """For `global` and each region, the use and the limit of each metric."""

    def upload(self, url: str, text: str = "", age: float = 0) -> None:
        with self.lock:
            self.objects[url.removeprefix("gs://")] = text.encode(), time.time() - age

    def read(self, request: Request) -> Reply:
        if found := re.fullmatch(r"/storage/v1/b/([^/]+)/o(?:/([^/]+))?", request.path):
            if found[1] in self.forbidden_buckets:
                return error(403, "forbidden", "The caller does not have storage.objects.list access")
            return (
                self._object(f"{found[1]}/{unquote(found[2])}", request)
                if found[2]
                else self._list(found[1], request.query)
            )
        path = request.path.removeprefix(f"/compute/v1/projects/{self.project}")
        if path == "":
            return Reply(200, {"quotas": self._quotas("global")})
        if path == "/regions":
            return Reply(
                200, {"items": [{"name": r, "quotas": self._quotas(r)} for r in self.quotas if r != "global"]}
            )
        if found := re.fullmatch(r"/zones/[^/]+/machineTypes(?:/([^/]+))?", path):
            if not found[1]:
                return Reply(200, {"items": list(map(_machine_type, _TYPES))})
            return (
                Reply(200, _machine_type(found[1]))
                if found[1] in _TYPES
                else error(404, "notFound", "No such type")
            )
        return super().read(request)

    def _quotas(self, scope: str) -> list[dict[str, Any]]:
        return [
            {"metric": name, "usage": used, "limit": limit}
            for name, (used, limit) in self.quotas.get(scope, {}).items()
        ]

    def _list(self, bucket: str, query: dict[str, str]) -> Reply:
        """Two entries a page, as pages may be short."""
        prefix, start = query.get("prefix", ""), int(query.get("pageToken", 0))
        rests = (
            path.removeprefix(f"{bucket}/{prefix}")
            for path in self.objects
            if path.startswith(f"{bucket}/{prefix}")
        )
        names = sorted({prefix + "".join(rest.partition("/")[:2]) for rest in rests})
        page: dict[str, Any] = {"kind": "storage#objects"} | (
            {"nextPageToken": str(start + 2)} if names[start + 2 :] else {}
        )
        for name in names[start : start + 2]:
            if name.endswith("/"):
                page.setdefault("prefixes", []).append(name)
            else:
                created = datetime.fromtimestamp(self.objects[f"{bucket}/{name}"][1], UTC).isoformat()
                page.setdefault("items", []).append({"name": name, "timeCreated": created})
        return Reply(200, page)

    def _object(self, path: str, request: Request) -> Reply:
        tail = re.fullmatch(r"bytes=-(\d{1,5})", request.headers.get("Range", ""))
        if not tail or request.query.get("alt") != "media":
            return self.refuse(request)
        if path not in self.objects:
            return error(404, "notFound", f"No such object: {path}")
        return Reply(206 if self.objects[path][0] else 416, self.objects[path][0][-int(tail[1]) :])
