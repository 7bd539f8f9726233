"""Poses as the API server of a large cluster, and as the Prometheus of its GPUs."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

from tests.bench.big_slurm import STARTED

PAGE = 500


class Server(ThreadingHTTPServer):
    """Answers each GET with the pieces of text that `answer(path, query)` yields, or with 404 if there are none."""

    def __init__(self, answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                pieces = iter(answer(url.path, dict(parse_qsl(url.query))))
                first = next(pieces, None)
                self.send_response(404 if first is None else 200)
                self.end_headers()
                self.wfile.write((first or "{}").encode())
                self.wfile.writelines(map(str.encode, pieces))

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """A client that has had enough hangs up."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def pod(gpus):
    """Returns a pattern for a pod of 6 kB, about the size of one that a Deployment makes."""
    resources = {"cpu": "8", "memory": "64Gi"} | ({"nvidia.com/gpu": "1"} if gpus else {})
    variables = [{"name": f"SETTING_{n}", "value": f"value-{n}-of-%(n)d"} for n in range(30)]
    main = {"name": "main", "env": variables, "resources": {"limits": resources, "requests": resources}}
    when = "2026-09-21T14:13:20Z"
    return json.dumps(
        {
            "metadata": {
                "name": "train-%(n)d",
                "namespace": "team-%(team)d",
                "uid": "5d1c8f0e-7b3a-4c2d-9e6f-%(n)012d",
                "creationTimestamp": when,
                "labels": {"app": "train-%(team)d", "pod-template-hash": "7c9d%(team)d", "tier": "batch"},
                "annotations": {"checksum/config": "%(n)064d"},
                "ownerReferences": [{"kind": "ReplicaSet", "name": "train-%(team)d", "controller": True}],
                "managedFields": [{"fieldsV1": {f"f:field{n}": {".": {}, "f:name": {}} for n in range(65)}}],
            },
            "spec": {
                "nodeName": "node%(node)d",
                "containers": [main, {"name": "proxy", "resources": {"limits": {"cpu": "1"}}}],
                "tolerations": [{"key": f"node.kubernetes.io/{key}", "operator": "Exists"} for key in "ab"],
            },
            "status": {
                "phase": "Running",
                "startTime": when,
                "conditions": [
                    {"type": f"T{n}", "status": "True", "lastTransitionTime": when} for n in range(5)
                ],
                "containerStatuses": [{"name": "main", "restartCount": 0, "state": {"running": {}}}],
            },
        }
    )


def node(gpus):
    """Returns a pattern for a node with the hundred labels of node feature discovery."""
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{n}": "true" for n in range(100)}
    status = {
        "allocatable": {"cpu": "96"} | ({"nvidia.com/gpu": "8"} if gpus else {}),
        "conditions": [{"type": "Ready", "status": "True"}],
        "images": [{"names": [f"registry.example/image-{n}@sha256:{n:064}"]} for n in range(50)],
    }
    return json.dumps({"metadata": {"name": "node%(n)d", "uid": "%(n)d", "labels": labels}, "status": status})


class Cluster:
    """The first so many pods have a GPU, and the nodes that they fill have eight."""

    def __init__(self, pods, with_gpus, nodes):
        self._kinds = {"pods": (pod, pods, with_gpus), "nodes": (node, nodes, with_gpus / 8)}
        self.pages = self.listings = 0

    def answer(self, path, query):
        if (kind := path.removeprefix("/api/v1/")) not in self._kinds:
            return
        make, total, with_gpus = self._kinds[kind]
        first, patterns = int(query.get("continue", 0)), (make(False), make(True))
        rows = (
            patterns[n < with_gpus] % {"n": n, "team": n % 300, "node": n // 8}
            for n in range(first, min(first + PAGE, total))
        )
        following = str(first + PAGE) if first + PAGE < total else ""
        self.pages += 1
        self.listings += kind == "nodes" and not following
        yield f'{{"kind": "List", "metadata": {{"continue": "{following}"}}, "items": [{",".join(rows)}]}}'

    @staticmethod
    def table(folder, url):
        entries = {"cluster": {"server": url}, "user": {}, "context": {"cluster": "c", "user": "c"}}
        config = {"current-context": "c"} | {f"{k}s": [{"name": "c", k: v}] for k, v in entries.items()}
        (folder / "kubeconfig").write_text(json.dumps(config))
        return {"kubeconfig": folder / "kubeconfig"}


def metrics(gpus):
    """Returns the answers of a Prometheus that has so many cards, of which a tenth are idle."""

    def answer(path, query):
        asked, rows = query["query"], []
        for n in range(0 if "PROF" in asked else gpus):
            labels = {"UUID": f"GPU-5d1c8f0e-7b3a-4c2d-9e6f-{n:012}"}
            value = 0 if "ENC_UTIL" in asked else 80
            if "GPU_UTIL" in asked:
                value = 90 * bool(n % 10)
                labels |= {
                    "gpu": str(n % 8),
                    "modelName": "NVIDIA H100 80GB HBM3",
                    "Hostname": f"node{n // 8}",
                }
                labels |= {
                    "instance": f"node{n // 8}:9400",
                    "namespace": f"team-{n % 300}",
                    "pod": f"train-{n}",
                }
            rows.append({"metric": labels, "value": [STARTED, str(value)]})
        yield json.dumps({"status": "success", "data": {"result": rows}}, separators=(",", ":"))

    return answer
