"""A stand-in for Compute Engine, Google's token service and a VM's metadata server."""

import functools
import json
import re
import secrets
import time
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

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
    def __init__(self, project: str = "demo-project") -> None:
        super().__init__()
        self.project = project
        self.vms: list[dict[str, Any]] = []
        self.attributes: dict[str, dict[str, str]] = defaultdict(dict)
        """For each VM's name, the value of each `namespace/key`."""
        self.unreachable: set[str] = set()
        self.page_size = 500
        self.tokens: set[str] = set()
        self._attribute_queries: dict[str, list[float]] = defaultdict(list)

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
        """A service account's key that is exchanged here, and never with Google."""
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
            form = dict(parse_qsl(request.body.decode()))
            good = form.get("refresh_token") or form.get("assertion", "").count(".") == 2
            return self._token() if good else Reply(400, {"error": "invalid_grant"})
        if request.method != "GET":
            return self.refuse(request)
        if request.headers.get("Metadata-Flavor") == "Google":
            return self._metadata(request.path)
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return error(401, "authError", "Request had invalid authentication credentials.")
        return self.read(request)

    def read(self, request: Request) -> Reply:
        if re.fullmatch(r"/v1/users/[^/]+@[^/]+/loginProfile", request.path):
            return Reply(
                200, {"posixAccounts": [{"username": "other"}, {"username": "sa_1234", "primary": True}]}
            )
        found = re.fullmatch(r"/compute/v1/projects/([^/]+)(.*)", request.path)
        if found and found[1] != self.project:
            return error(404, "notFound", f"The resource 'projects/{found[1]}' was not found")
        path = found[2] if found else ""
        if path == "/aggregated/instances":
            return self._instances(request.query)
        if found := re.fullmatch(r"/zones/[^/]+/instances/([^/]+)/getGuestAttributes", path):
            return self._guest_attributes(found[1], request.query.get("queryPath", ""))
        return self.refuse(request)

    def _token(self) -> Reply:
        token = f"ya29.{secrets.token_hex(16)}"
        self.tokens.add(token)
        body = {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}
        return Reply(200, body, {"Metadata-Flavor": "Google"})

    def _metadata(self, path: str) -> Reply:
        if path.endswith("/token"):
            return self._token()
        if "/service-accounts/" in path:
            return Reply(200, {"email": f"vm@{self.project}.iam.gserviceaccount.com", "scopes": []})
        text = "googleapis.com" if "universe" in path else self.project
        return Reply(200, text.encode(), {"Metadata-Flavor": "Google", "Content-Type": "application/text"})

    def _instances(self, query: dict[str, str]) -> Reply:
        start, mask = int(query.get("pageToken", 0)), query.get("fields")
        asked = set(re.findall(r"\w+", mask or ""))
        items: dict[str, Any] = {"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for vm in self.vms[start : start + self.page_size]:
            scope = items.setdefault(f"zones/{vm['zone'].rpartition('/')[2]}", {"instances": []})
            scope["instances"].append({key: value for key, value in vm.items() if not mask or key in asked})
        items |= {f"zones/{zone}": {"warning": {"code": "UNREACHABLE"}} for zone in self.unreachable}
        page: dict[str, Any] = {"kind": "compute#instanceAggregatedList", "items": items}
        if start + self.page_size < len(self.vms):
            page["nextPageToken"] = str(start + self.page_size)
        return Reply(200, {key: value for key, value in page.items() if not mask or key in asked})

    def _guest_attributes(self, instance: str, path: str) -> Reply:
        name = next((vm["name"] for vm in self.vms if instance in (vm["id"], vm["name"])), "")
        recent = self._attribute_queries[name] = [
            *(at for at in self._attribute_queries[name] if at > time.monotonic() - 60),
            time.monotonic(),
        ]
        if len(recent) > 10:
            self.violations.append(f"over 10 guest attribute queries in a minute for {name}")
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
