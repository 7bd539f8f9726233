"""The demo's Google stand-in, with authentication, paging, buckets, quotas and a metadata server.

Each request is held to Google's discovery documents: its path, parameters, field mask and scopes.
"""

import base64
import gzip
import json
import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote

from tests.support import discovery
from tests.support.standins.server import StandIn
from watchdog.demo import gcp
from watchdog.demo.gcp import error
from watchdog.demo.server import Reply

CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
# A part of what a VM gets when nobody chooses.
DEFAULT_SCOPES = [
    f"https://www.googleapis.com/auth/{name}" for name in ("devstorage.read_only", "logging.write")
]
_TYPES = {
    "n1-standard-8": (8, None),
    "g2-standard-4": (4, ("nvidia-l4", 1)),
    "g2-standard-8": (8, ("nvidia-l4", 1)),
    "a2-highgpu-2g": (24, ("nvidia-tesla-a100", 2)),
    "a3-highgpu-8g": (208, ("nvidia-h100-80gb", 8)),
    "a3-ultragpu-8g": (224, ("nvidia-h200-141gb", 8)),
    "g4-standard-48": (48, ("nvidia-rtx-pro-6000", 1)),
}


def detailed_error(message, reason):
    """A 403 in the newer form, which has no `errors`."""
    details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}]
    return Reply(
        403, {"error": {"code": 403, "message": message, "status": "PERMISSION_DENIED", "details": details}}
    )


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
        self.machine_types = list(_TYPES)
        super().__init__()
        self.unreachable = set()
        self.page_size = 500
        self.tokens = {}
        """The scopes of each."""
        self.vm_scopes = [CLOUD_PLATFORM]
        """Those of the control host, which the metadata server gives whatever it is asked for."""
        self.login_profile = {
            "posixAccounts": [{"username": "other"}, {"username": "sa_1234", "primary": True}],
            "sshPublicKeys": {"f1": {"key": "ssh-ed25519 AAAA someone"}},
        }
        self.exchanges = None
        """Set it to a list to have each request to an API, and its reply, kept there."""
        self.encodings = {}
        """The objects that have `Content-Encoding: gzip`, and whether Google may unpack each."""
        self._attribute_queries = defaultdict(list)
        self.objects = {}
        self.forbidden_buckets = set()
        self.quotas = defaultdict(dict)
        """For `global` and each region, the use and the limit of each metric."""

    def upload(self, url, text="", age=0):
        with self.lock:
            self.objects[url.removeprefix("gs://")] = (
                text if isinstance(text, bytes) else text.encode(),
                time.time() - age,
            )

    def answer(self, request):
        if (request.method, request.path) == ("POST", "/token"):
            form = dict(parse_qsl(request.body.decode()))
            if form.get("assertion", "").count(".") == 2:
                claims = json.loads(base64.urlsafe_b64decode(form["assertion"].split(".")[1] + "=="))
                return self._grant(claims.get("scope", "").split())
            good = form.get("refresh_token")
            return self._grant([CLOUD_PLATFORM]) if good else Reply(400, {"error": "invalid_grant"})
        if request.method != "GET":
            return self.refuse(request)
        if request.headers.get("Metadata-Flavor") == "Google":
            return self._metadata(request.path)
        scopes = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if scopes is None:
            return error(401, "authError", "Request had invalid authentication credentials.")
        if not (method := discovery.method_at(request.path)):
            return self.refuse(request)
        self.violations += method.request_faults(request)
        if set(scopes).isdisjoint(method.spec["scopes"]):
            return detailed_error(
                "Request had insufficient authentication scopes.", "ACCESS_TOKEN_SCOPE_INSUFFICIENT"
            )
        reply = self.read(request)
        if self.exchanges is not None:
            self.exchanges.append((method, reply))
        if reply.status == 200 and "fields" in request.query:
            return Reply(200, discovery.masked(reply.body, discovery.parse_mask(request.query["fields"])))
        return reply

    def read(self, request):
        if re.fullmatch(r"/v1/users/[^/]+@[^/]+/loginProfile", request.path):
            return Reply(200, self.login_profile)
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
                return Reply(200, {"items": list(map(_machine_type, self.machine_types))})
            return (
                Reply(200, _machine_type(found[1]))
                if found[1] in self.machine_types
                else error(404, "notFound", "No such type")
            )
        return super().read(request)

    def _grant(self, scopes):
        body = self._token().body
        self.tokens[body["access_token"]] = scopes
        return Reply(200, body, {"Metadata-Flavor": "Google"})

    def _metadata(self, path):
        if path.endswith("/token"):
            return self._grant(self.vm_scopes)
        if "/service-accounts/" in path:
            return Reply(200, {"email": f"vm@{self.project}.iam.gserviceaccount.com", "scopes": []})
        text = "googleapis.com" if "universe" in path else self.project
        return Reply(200, text.encode(), {"Metadata-Flavor": "Google", "Content-Type": "application/text"})

    def _instances(self, query):
        start = int(query.get("pageToken", 0))
        page = self._page(self.vms[start : start + self.page_size])
        page["items"] |= {f"zones/{zone}": {"warning": {"code": "UNREACHABLE"}} for zone in self.unreachable}
        if start + self.page_size < len(self.vms):
            page["nextPageToken"] = str(start + self.page_size)
        return Reply(200, page)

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
        if request.query.get("alt") != "media":
            return self.refuse(request)
        if path not in self.objects:
            return error(404, "notFound", f"No such object: {path}")
        stored, headers = (
            self.objects[path][0],
            {"Content-Encoding": "gzip"} if path in self.encodings else {},
        )
        if self.encodings.get(path) and "gzip" not in request.headers.get("Accept-Encoding", ""):
            return Reply(200, gzip.decompress(stored))  # The range is ignored.
        if not tail:
            if not stored.startswith(b"\x1f\x8b") and b"\0" not in stored:
                self.violations.append(f"all of {path} was downloaded")
            return Reply(200, stored, headers)
        return Reply(206 if stored else 416, stored[-int(tail[1]) :], headers)
