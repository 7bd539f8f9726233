"""The demo's Google stand-in, with authentication, paging, buckets, quotas and a metadata server."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote

from tests.support.standins.server import StandIn
from watchdog.demo import gcp
from watchdog.demo.gcp import error
from watchdog.demo.server import Reply

_TYPES = {
    "n1-standard-8": (8, None),
    "g2-standard-4": (4, ("nvidia-l4", 1)),
    "g2-standard-8": (8, ("nvidia-l4", 1)),
    "a2-highgpu-2g": (24, ("nvidia-tesla-a100", 2)),
    "a3-highgpu-8g": (208, ("nvidia-h100-80gb", 8)),
}


def _machine_type(name):
    cpus, gpus = _TYPES[name]
    cards = (
        {"accelerators": [{"guestAcceleratorType": gpus[0], "guestAcceleratorCount": gpus[1]}]}
        if gpus
        else {}
    )
    return {"name": name, "guestCpus": cpus, **cards}


class Gcp(StandIn, gcp.Gcp):
    """A simulated Google Cloud project that checks its clients and can be made to fail."""

    def __init__(self):
        super().__init__()
        self.unreachable = set()
        self.page_size = 500
        self.tokens = set()
        self._attribute_queries = defaultdict(list)
        self.objects = {}
        self.forbidden_buckets = set()
        self.quotas = defaultdict(dict)
        """For `global` and each region, the use and the limit of each metric."""

    def upload(self, url, text="", age=0):
        with self.lock:
            self.objects[url.removeprefix("gs://")] = text.encode(), time.time() - age

    def answer(self, request):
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

    def read(self, request):
        if re.fullmatch(r"/v1/users/[^/]+@[^/]+/loginProfile", request.path):
            return Reply(
                200, {"posixAccounts": [{"username": "other"}, {"username": "sa_1234", "primary": True}]}
            )
        found = re.fullmatch(r"/compute/v1/projects/([^/]+)(.*)", request.path)
        if found and found[1] != self.project:
            return error(404, "notFound", f"The resource 'projects/{found[1]}' was not found")
        if found := re.fullmatch(r"/storage/v1/b/([^/]+)/o(?:/([^/]+))?", request.path):
            if found[1] in self.forbidden_buckets:
                return error(403, "forbidden", "The caller does not have storage.objects.list access")
            return (
                self._object(f"{found[1]}/{unquote(found[2])}", request)
                if found[2]
                else self._list(found[1], request.query)
            )
        path = request.path.removeprefix(f"/compute/v1/projects/{self.project}")
        if path == "/aggregated/instances":
            return self._instances(request.query)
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

    def _token(self):
        body = super()._token().body
        self.tokens.add(body["access_token"])
        return Reply(200, body, {"Metadata-Flavor": "Google"})

    def _metadata(self, path):
        if path.endswith("/token"):
            return self._token()
        if "/service-accounts/" in path:
            return Reply(200, {"email": f"vm@{self.project}.iam.gserviceaccount.com", "scopes": []})
        text = "googleapis.com" if "universe" in path else self.project
        return Reply(200, text.encode(), {"Metadata-Flavor": "Google", "Content-Type": "application/text"})

    def _instances(self, query):
        start, mask = int(query.get("pageToken", 0)), query.get("fields")
        asked = set(re.findall(r"\w+", mask or ""))

        def masked(fields):
            return {key: value for key, value in fields.items() if not mask or key in asked}

        page = self._page([masked(vm) for vm in self.vms[start : start + self.page_size]])
        page["items"] |= {f"zones/{zone}": {"warning": {"code": "UNREACHABLE"}} for zone in self.unreachable}
        if start + self.page_size < len(self.vms):
            page["nextPageToken"] = str(start + self.page_size)
        return Reply(200, masked(page))

    def _guest_attributes(self, name, path):
        recent = self._attribute_queries[name] = [
            *(at for at in self._attribute_queries[name] if at > time.monotonic() - 60),
            time.monotonic(),
        ]
        if len(recent) > 10:
            self.violations.append(f"over 10 guest attribute queries in a minute for {name}")
        return super()._guest_attributes(name, path)

    def _quotas(self, scope):
        return [
            {"metric": name, "usage": used, "limit": limit}
            for name, (used, limit) in self.quotas.get(scope, {}).items()
        ]

    def _list(self, bucket, query):
        """Lists a folder, two entries to a page, because real pages may be short."""
        prefix, start = query.get("prefix", ""), int(query.get("pageToken", 0))
        rests = (
            path.removeprefix(f"{bucket}/{prefix}")
            for path in self.objects
            if path.startswith(f"{bucket}/{prefix}")
        )
        names = sorted({prefix + "".join(rest.partition("/")[:2]) for rest in rests})
        page = {"kind": "storage#objects"} | ({"nextPageToken": str(start + 2)} if names[start + 2 :] else {})
        for name in names[start : start + 2]:
            if name.endswith("/"):
                page.setdefault("prefixes", []).append(name)
            else:
                created = datetime.fromtimestamp(self.objects[f"{bucket}/{name}"][1], UTC).isoformat()
                page.setdefault("items", []).append({"name": name, "timeCreated": created})
        return Reply(200, page)

    def _object(self, path, request):
        tail = re.fullmatch(r"bytes=-(\d{1,5})", request.headers.get("Range", ""))
        if not tail or request.query.get("alt") != "media":
            return self.refuse(request)
        if path not in self.objects:
            return error(404, "notFound", f"No such object: {path}")
        return Reply(206 if self.objects[path][0] else 416, self.objects[path][0][-int(tail[1]) :])
