"""A stand-in for Compute Engine and Google's token service."""

import functools
import json
import re
import secrets
import time
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import asyncssh

from watchdog.demo.server import Reply, Request, StandIn

_PACIFIC = timezone(timedelta(hours=-8))


def timestamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, _PACIFIC).isoformat(timespec="milliseconds")


def error(status: int, reason: str, message: str) -> Reply:
    errors = [{"message": message, "domain": "global", "reason": reason}]
    return Reply(status, {"error": {"code": status, "message": message, "errors": errors}})


@functools.cache
def _signing_key() -> str:
    return asyncssh.generate_private_key("ssh-rsa", key_size=2048).export_private_key("pkcs8-pem").decode()


class Gcp(StandIn):
    """A simulated Google Cloud project: its VMs and their guest attributes."""

    def __init__(self, project: str = "demo-project") -> None:
        super().__init__()
        self.project = project
        self.vms: list[dict[str, Any]] = []
        self.attributes: dict[str, dict[str, str]] = defaultdict(dict)
        """For each VM's name, the value of each `namespace/key`."""

    def add_vm(
        self,
        name: str,
        address: str,
        machine_type: str = "a3-highgpu-8g",
        zone: str = "us-central1-a",
        **more: Any,
    ) -> dict[str, Any]:
        zone_url = f"https://www.googleapis.com/compute/v1/projects/{self.project}/zones/{zone}"
        vm = {
            "id": str(secrets.randbits(63)),
            "name": name,
            "zone": zone_url,
            "status": "RUNNING",
            "machineType": f"{zone_url}/machineTypes/{machine_type}",
            "lastStartTimestamp": timestamp(time.time() - 3600),
            "networkInterfaces": [{"name": "nic0", "accessConfigs": [{"natIP": address}]}],
            "metadata": {"items": [{"key": "startup-script", "value": "export TOKEN=start-up-secret"}]},
            **more,
        }
        self.vms.append(vm)
        return vm

    def write_key_file(self, path: Path) -> Path:
        """Writes a service account's key whose tokens come from this stand-in, never from Google."""
        key = {
            "type": "service_account",
            "project_id": self.project,
            "client_email": f"watchdog@{self.project}.iam.gserviceaccount.com",
            "private_key": _signing_key(),
            "token_uri": f"{self.url}/token",
        }
        path.write_text(json.dumps(key))
        return path

    def answer(self, request: Request) -> Reply:
        if (request.method, request.path) == ("POST", "/token"):
            return self._token()
        return self.read(request) if request.method == "GET" else self.refuse(request)

    def read(self, request: Request) -> Reply:
        """Answers a GET. The project has no quotas, and describes no machine types."""
        path = request.path.removeprefix(f"/compute/v1/projects/{self.project}")
        if path == "/aggregated/instances":
            return Reply(200, self._page(self.vms))
        if found := re.fullmatch(r"/zones/[^/]+/instances/([^/]+)/getGuestAttributes", path):
            name = next((vm["name"] for vm in self.vms if found[1] in (vm["id"], vm["name"])), "")
            return self._guest_attributes(name, request.query.get("queryPath", ""))
        if path in ("", "/regions"):
            return Reply(200, {})
        if "/machineTypes/" in path:
            return error(404, "notFound", "No such type")
        return self.refuse(request)

    def _token(self) -> Reply:
        token = f"ya29.{secrets.token_hex(16)}"
        return Reply(200, {"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    def _page(self, vms: list[dict[str, Any]]) -> dict[str, Any]:
        items: dict[str, Any] = {"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for vm in vms:
            scope = items.setdefault(f"zones/{vm['zone'].rpartition('/')[2]}", {"instances": []})
            scope["instances"].append(vm)
        return {"kind": "compute#instanceAggregatedList", "items": items}

    def _guest_attributes(self, name: str, path: str) -> Reply:
        items = [
            {"namespace": key.partition("/")[0], "key": key.partition("/")[2], "value": value}
            for key, value in self.attributes[name].items()
            if key.startswith(path)
        ]
        if not items:
            return error(404, "notFound", f"The resource '{path}' of type 'Guest Attribute' was not found.")
        return Reply(
            200, {"kind": "compute#guestAttributes", "queryPath": path, "queryValue": {"items": items}}
        )
