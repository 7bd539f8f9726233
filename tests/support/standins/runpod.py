"""The demo's RunPod stand-in, with authentication, paging, a cap on replies and rate limits."""

import json
from http import HTTPStatus

from tests.support.standins.server import StandIn
from watchdog.demo import runpod
from watchdog.demo.server import Reply


def problem(status, detail, headers=None):
    body = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Reply(status, body, {"Content-Type": "application/problem+json", **(headers or {})})


class Runpod(StandIn, runpod.Runpod):
    """A simulated RunPod account that checks its clients and can be made to fail."""

    def __init__(self):
        super().__init__()
        self.page_size = 1000
        """`None` is the earlier form of the API, with no pages and with whole rows in the list."""
        self.largest_reply = None
        """In bytes."""
        self.calls_left = 100_000
        self.calls_a_day = None
        """`None` is a caller that is exempt from quotas."""
        self.exchanges = None
        """Set it to a list to have each request and its reply kept there."""

    def answer(self, request):
        reply = self._answer(request)
        if self.exchanges is not None:
            self.exchanges.append((request, reply))
        return reply

    def _answer(self, request):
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
            return self._list(request.query, headers)
        pod = next((pod for pod in self.pods if pod.get("id") == parts[2]), None)
        return Reply(200, pod, headers) if pod else problem(404, "resource not found")

    def _list(self, query, headers):
        members, limit = query.get("includeClusterPods"), int(query.get("limit", 1000))
        pods = [pod for pod in self.pods if "cluster" not in pod or members == "true"]
        if self.page_size is None:
            return Reply(200, {"pods": pods}, headers)
        asked = f"{members}-{limit}"
        given_for, _, start = query.get("cursor", f"{asked}@0").partition("@")
        if given_for != asked or not 1 <= limit <= 1000:
            self.violations.append(f"a cursor or limit that does not fit: {query}")
            return problem(422, "Request validation failed.")
        end = int(start) + min(self.page_size, limit)
        page = runpod.page(pods[int(start) : end], f"{asked}@{end}" if end < len(pods) else None)
        if self.largest_reply and len(json.dumps(page)) > self.largest_reply:
            return problem(413, "Response too large for one request. Request fewer items and retry.", headers)
        return Reply(200, page, headers)
