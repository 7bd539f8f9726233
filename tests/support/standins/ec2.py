"""A stand-in for EC2, for what moto does not do: signatures, failures, spot prices and Capacity Blocks.

It checks each signature by itself, and each parameter against botocore's model of the service.
"""

import functools
import hashlib
import hmac
import re
import secrets
from urllib.parse import quote
from xml.sax.saxutils import escape

from botocore.session import Session

from tests.support.standins.server import StandIn
from watchdog.demo.server import Reply

_XML = {"Content-Type": "text/xml"}
_SIGNED = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\d{8}/([\w-]+)/ec2/aws4_request), SignedHeaders=([\w;-]+), Signature=(\w+)"
)


@functools.cache
def service():
    return Session().get_service_model("ec2")


def xml(value):
    if isinstance(value, dict):
        return "".join(f"<{key}>{xml(each)}</{key}>" for key, each in value.items() if each is not None)
    if isinstance(value, list):
        return "".join(f"\n <item>{xml(each)}</item>" for each in value) + "\n"
    return escape(str(value).lower() if isinstance(value, bool) else str(value))


def document(action, **content):
    start = f'<?xml version="1.0"?>\n<{action}Response xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">'
    return Reply(200, f"{start}{xml({'requestId': 'r'} | content)}</{action}Response>".encode(), _XML)


def error(status, code, message="No."):
    errors = {"Errors": {"Error": {"Code": code, "Message": message}}, "RequestID": "r"}
    return Reply(status, xml({"Response": errors}).encode(), _XML)


def _signature(request, scope, names, secret):
    query = "&".join(f"{key}={quote(value, safe='')}" for key, value in sorted(request.query.items()))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(("GET", request.path, query, headers, names, hashlib.sha256().hexdigest()))
    digest, key = hashlib.sha256(canonical.encode()).hexdigest(), f"AWS4{secret}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['X-Amz-Date']}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def _parameters(action):
    names = {"Action", "Version"}
    for name, shape in service().operation_model(action).input_shape.members.items():
        wire = shape.serialization.get("queryName") or shape.serialization.get("name", name)
        names.add(wire[0].upper() + wire[1:] + (".1" if shape.type_name == "list" else ""))
    return names


class Ec2(StandIn):
    """A simulated AWS account. A request's region is that of its signature."""

    def __init__(self):
        super().__init__()
        self.key, self.secret, self.token = "AKIDTEST", secrets.token_hex(20), None
        self.instances = []
        self.page_size = 1000
        self.enabled = ["eu-west-1", "us-east-1"]
        self.failing = {}
        """The reply to each request for some regions or actions."""
        self.gpus = {"m5.large": None}
        """The `gpuInfo` of each type that it knows."""
        self.spot_prices = []
        self.reservations = []

    def table(self, folder, **more):
        """Returns the table in the config that points here."""
        lines = ["[default]", f"aws_access_key_id = {self.key}", f"aws_secret_access_key = {self.secret}"]
        lines += [f"aws_session_token = {self.token}"] if self.token else []
        (file := folder / "aws-credentials").write_text("\n".join(lines))
        return {"regions": ["us-east-1"], "api_url": self.url, "credentials_file": file, **more}

    def add(self, name, kind="p5.48xlarge", state="running", zone="us-east-1a", tags=None, **more):
        tags = ({"Name": name} if name else {}) | (tags or {})
        instance = {
            "instanceId": f"i-{len(self.instances):017x}",
            "instanceState": {"code": 16, "name": state},
            "instanceType": kind,
            "launchTime": "2026-01-02T03:04:05.000Z",
            "placement": {"availabilityZone": zone, "groupName": ""},
            "privateIpAddress": "127.0.0.2",
            "ipAddress": "127.0.0.1",
            # Nested elements have the same names as the instance's own.
            "networkInterfaceSet": [
                {"privateIpAddress": "127.0.0.99", "tagSet": [{"key": "owner", "value": "nic"}]}
            ],
            "tagSet": [{"key": key, "value": value} for key, value in tags.items()] or None,
        }
        self.instances.append(instance | more)
        return self.instances[-1]

    def asked(self, action):
        return [request.query for request in self.requests if request.query["Action"] == action]

    def answer(self, request):
        query, action = request.query, request.query.get("Action", "")
        serve = getattr(self, f"_{action}", None) if action.startswith("Describe") else None
        if (request.method, request.path) != ("GET", "/") or not serve or query.keys() - _parameters(action):
            return self.refuse(request)
        assert query["Version"] == service().api_version
        key, scope, region, names, signature = _SIGNED.fullmatch(request.headers["Authorization"]).groups()
        if request.headers.get("X-Amz-Security-Token") != self.token:
            return error(400, "RequestExpired", "Request has expired.")
        good = (key, signature) == (self.key, _signature(request, scope, names, self.secret))
        if not good or region not in self.enabled:
            return error(401, "AuthFailure", "AWS was not able to validate the provided access credentials")
        if failure := self.failing.get(region) or self.failing.get(action):
            return failure
        return error(412, "DryRunOperation") if "DryRun" in query else serve(query, region)

    def _DescribeInstances(self, query, region):
        rows = [
            each
            for each in self.instances
            if each["placement"]["availabilityZone"].startswith(region)
            and ("operator" not in each or query.get("IncludeManagedResources") == "true")
        ]
        start = int(query.get("NextToken", "a/b+=0").removeprefix("a/b+="))
        end = start + min(self.page_size, int(query["MaxResults"]))
        launches = [{"ownerId": "123456789012", "instancesSet": rows[start:end]}] if rows else []
        token = f"a/b+={end}" if end < len(rows) else None
        return document("DescribeInstances", reservationSet=launches, nextToken=token)

    def _DescribeInstanceTypes(self, query, _):
        if (name := query["InstanceType.1"]) not in self.gpus:
            return error(
                400, "InvalidInstanceType", f"The following supplied instance types do not exist: [{name}]"
            )
        row = {"instanceType": name, "gpuInfo": self.gpus[name] and {"gpus": [self.gpus[name]]}}
        return document("DescribeInstanceTypes", instanceTypeSet=[row])

    def _DescribeSpotPriceHistory(self, query, _):
        assert query["StartTime"] == query["EndTime"]
        keys = ("instanceType", "availabilityZone", "spotPrice", "timestamp")
        rows = [dict(zip(keys, each, strict=True)) for each in self.spot_prices]
        return document("DescribeSpotPriceHistory", spotPriceHistorySet=rows, nextToken="")

    def _DescribeCapacityReservations(self, *_):
        return document("DescribeCapacityReservations", capacityReservationSet=self.reservations)

    def _DescribeRegions(self, *_):
        return document("DescribeRegions", regionInfo=[{"regionName": name} for name in self.enabled])
