"""A stand-in for Vast.ai's list of instances."""

import json
import time

from tests.support.standins.paced import PacedStandIn
from watchdog.demo.server import Reply

SECRET = "container-secret"


def error(status, code, message="No."):
    return Reply(status, {"success": False, "error": code, "msg": message})


class Vast(PacedStandIn):
    """A simulated Vast.ai account that checks its clients and can be made to fail."""

    def __init__(self):
        super().__init__("/api/v1/instances/", {"limit", "order_by", "after_token"})

    def add(self, label, port=None, address="127.0.0.1", **more):
        """With a `port` it has direct SSH, and without one it is in entrypoint mode."""
        instance = {
            "id": 7000 + len(self.instances),
            "machine_id": 12,
            "host_id": 3,
            "label": label,
            "actual_status": "running",
            "intended_status": "running",
            "cur_state": "running",
            "num_gpus": 2,
            "gpu_frac": 0.25,
            "gpu_name": "RTX 4090",
            "gpu_arch": "nvidia",
            "gpu_util": 3.0,
            "disk_util": -1,
            "dph_base": 0.8,
            "dph_total": 0.8021,
            "is_bid": False,
            "start_date": 1767323045.25,
            "end_date": time.time() + 900 * 86400,
            "uptime_mins": None,
            "image_runtype": "ssh_direc ssh_proxy" if port else "args",
            "public_ipaddr": f"{address}\n",
            "ports": {"22/tcp": [{"HostIp": "0.0.0.0", "HostPort": str(port)}]} if port else None,
            "ssh_host": "127.0.0.1",
            "ssh_port": None,
            "jupyter_token": SECRET,
            "extra_env": [["HF_TOKEN", SECRET]],
            "onstart": f"export KEY={SECRET}",
            "image_args": [SECRET],
            "status_msg": f"error: {SECRET}",
        }
        self.instances.append(instance | more)
        return self.instances[-1]

    def bad_key(self):
        return error(404, "auth_error", "Invalid user key")

    def too_soon(self):
        return Reply(429, b"API requests too frequent endpoint threshold=1.0", {"Content-Type": "text/plain"})

    def page(self, query):
        assert json.loads(query["order_by"]) == [{"col": "id", "dir": "asc"}]
        rows, token = self.cut(query.get("after_token"), min(25, int(query.get("limit", 25))))
        counts = {"instances_found": len(rows), "total_instances": len(self.instances), "label_counts": {}}
        return Reply(200, {"success": True, "instances": rows, "next_token": token, **counts})
