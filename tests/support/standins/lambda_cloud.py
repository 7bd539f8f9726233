"""A stand-in for Lambda's API, in both of its forms: with pages and `first_healthy`, and without."""

import secrets

from tests.support.standins.paced import PacedStandIn
from watchdog.demo.server import Reply

SECRET = "jupyter-secret"


def error(status, code, message="No.", headers=None):
    return Reply(status, {"error": {"code": code, "message": message}}, headers or {})


class Lambda(PacedStandIn):
    """A simulated Lambda account that checks its clients and can be made to fail."""

    def __init__(self):
        super().__init__("/api/v1/instances", {"page_token"})
        self.page_size = 100
        """`None` is the earlier form of the API."""

    def add(self, name, ip="127.0.0.1", gpus=8, cents=3592, **more):
        specs = {"vcpus": 208, "memory_gib": 1800, "storage_gib": 24780, "gpus": gpus}
        instance = {
            "id": secrets.token_hex(16),
            "name": name,
            "ip": ip,
            "private_ip": "127.0.0.2",
            "status": "active",
            "ssh_key_names": ["ada-laptop"],
            "file_system_names": [],
            "region": {"name": "us-west-1", "description": "California, USA"},
            "instance_type": {
                "name": f"gpu_{gpus}x_h100_sxm5",
                "description": f"{gpus}x H100 (80 GB SXM5)",
                "gpu_description": "H100 (80 GB SXM5)",
                "price_cents_per_hour": cents,
                "specs": specs,
            },
            "jupyter_token": SECRET,
            "jupyter_url": f"https://jupyter.example.org/?token={SECRET}",
            "first_healthy": "2026-01-02T03:04:05Z",
        }
        self.instances.append(instance | more)
        return self.instances[-1]

    def bad_key(self):
        return error(401, "global/invalid-api-key", "API key was invalid, expired, or deleted.")

    def too_soon(self):
        return error(429, "global/rate-limited", "Too many requests.", {"Retry-After": "1"})

    def page(self, query):
        if self.page_size is None:
            rows = [{k: v for k, v in each.items() if k != "first_healthy"} for each in self.instances]
            return Reply(200, {"data": rows})
        rows, token = self.cut(query.get("page_token"), self.page_size)
        return Reply(200, {"data": rows, "page_token": token})
