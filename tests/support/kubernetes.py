"""A real kube-apiserver with no kubelets, and the list-only role that the manual gives."""

import base64
import ssl
import subprocess
import time
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

import httpx
import yaml

from tests.support.servers import free_ports, program
from tests.support.waiting import until
from watchdog.lanes.kubernetes.lane import KubernetesLane
from watchdog.lanes.kubernetes.spec import KubernetesTable
from watchdog.transport import kubeconfig

INSTALL = "micromamba create -p FOLDER -c conda-forge kubernetes-server kubernetes-client etcd, and put FOLDER/bin on the PATH"
DRA = "/apis/resource.k8s.io/v1"
KUEUE = "/apis/kueue.x-k8s.io/v1beta1"
JWT = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.c2ln"
"""A token that says that it is good until 2100."""
MANUAL = Path(__file__).parents[2] / "docs/kubernetes.md"


class Kubernetes:
    def __init__(self, folder):
        self._programs = program("etcd", INSTALL), program("kube-apiserver", INSTALL)
        self.folder, self.processes = folder, []

    def start(self):
        folder, (store, peers, port) = self.folder, free_ports(3)
        self.url, self.authority = f"https://127.0.0.1:{port}", folder / "certs/apiserver.crt"
        keys = (
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-keyout",
            folder / "client.key",
            "-out",
            folder / "client.crt",
        )
        subprocess.run(
            ["openssl", "req", "-x509", *keys, "-subj", "/CN=system:serviceaccount:default:gpu-watchdog"],
            check=True,
            capture_output=True,
        )
        (folder / "tokens.csv").write_text(
            "admin-token,admin,1,system:masters\nreader-token,system:serviceaccount:default:gpu-watchdog,2\nnobody-token,nobody,3\nleast-token,least,4\n"
            f"{JWT},oidc,5\n"
        )
        store, peers = (f"http://127.0.0.1:{each}" for each in (store, peers))
        etcd = {
            "data-dir": folder / "etcd",
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": peers,
        }
        etcd |= {"initial-advertise-peer-urls": peers, "initial-cluster": f"default={peers}"}
        server = {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "cert-dir": folder / "certs",
            "token-auth-file": folder / "tokens.csv",
            "client-ca-file": folder / "client.crt",
            "feature-gates": "DRAExtendedResource=true",
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-issuer": "https://rig.invalid",
            "service-account-key-file": folder / "client.key",
            "service-account-signing-key-file": folder / "client.key",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
        }
        for path, flags in zip(self._programs, (etcd, server), strict=True):
            self.processes.append(
                subprocess.Popen([path, *(f"--{k}={v}" for k, v in flags.items())], stderr=subprocess.DEVNULL)
            )
        until(self._is_ready, "kube-apiserver", 120)
        for each in yaml.safe_load_all(MANUAL.read_text().split("```yaml")[1].partition("```")[0]):
            if each["kind"].startswith("ClusterRole"):
                self.create(f"/apis/rbac.authorization.k8s.io/v1/{each['kind'].lower()}s", each)
        rules = [{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["list"]}]
        self.allow("least", rules)

    def allow(self, user, rules):
        rbac = "/apis/rbac.authorization.k8s.io/v1"
        self.create(f"{rbac}/clusterroles", {"metadata": {"name": user}, "rules": rules})
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": user},
            "subjects": [{"kind": "User", "name": user}],
        }
        self.create(f"{rbac}/clusterrolebindings", {"metadata": {"name": user}, **binding})
        until(lambda: self.admin.get("/api/v1/pods", headers={"Impersonate-User": user}).is_success)

    def _is_ready(self):
        try:
            tls = ssl.create_default_context(cafile=self.authority)
            self.admin = httpx.Client(
                base_url=self.url, verify=tls, headers={"Authorization": "Bearer admin-token"}, timeout=30
            )
            return (
                self.admin.get("/readyz").is_success
                and self.admin.get("/api/v1/namespaces/default").is_success
            )
        except (OSError, httpx.HTTPError):
            return False

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def create(self, path, body):
        response = self.admin.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def set_status(self, path, status):
        response = self.admin.patch(
            f"{path}/status",
            json={"status": status},
            headers={"Content-Type": "application/merge-patch+json"},
        )
        assert response.is_success, response.text

    def add_node(
        self, name, gpus, labels=None, resource="nvidia.com/gpu", annotations=None, also=None, **spec
    ):
        status = {
            "allocatable": {resource: str(gpus), **(also or {})},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        self.create(
            "/api/v1/nodes",
            {
                "metadata": {"name": name, "labels": labels, "annotations": annotations},
                "spec": spec,
                "status": status,
            },
        )

    def add_pod(self, namespace, name, node, gpus, age=60, phase="Running", metadata=None, **spec):
        """`gpus` is a number of nvidia.com/gpu, or all the limits."""
        self.admin.post("/api/v1/namespaces", json={"metadata": {"name": namespace}})
        main = {
            "name": "main",
            "image": "none",
            "env": [{"name": "KEY", "value": "pod-secret"}],
            "resources": {"limits": gpus if isinstance(gpus, dict) else {"nvidia.com/gpu": gpus}},
        }
        pod = self.create(
            f"/api/v1/namespaces/{namespace}/pods",
            {
                "metadata": {"name": name, **(metadata or {})},
                "spec": {"nodeName": node, "containers": [main], **spec},
            },
        )
        started = datetime.fromtimestamp(time.time() - age, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if node:
            self.set_status(
                f"/api/v1/namespaces/{namespace}/pods/{name}", {"phase": phase, "startTime": started}
            )
        return pod

    def clear(self):
        for namespace in self.admin.get("/api/v1/namespaces").json()["items"]:
            self.admin.delete(
                f"/api/v1/namespaces/{namespace['metadata']['name']}/pods", params={"gracePeriodSeconds": 0}
            )
            self.admin.delete(f"{DRA}/namespaces/{namespace['metadata']['name']}/resourceclaims")
            self.admin.delete(
                f"/apis/batch/v1/namespaces/{namespace['metadata']['name']}/jobs",
                params={"propagationPolicy": "Background"},
            )
            self.admin.delete(f"{KUEUE}/namespaces/{namespace['metadata']['name']}/workloads")
        self.admin.delete("/api/v1/nodes")
        self.admin.delete(f"{DRA}/resourceslices")

    async def discover(self, folder, **user):
        table = KubernetesTable.model_construct(kubeconfig=self.kubeconfig(folder, **user))

        async def connect():
            return kubeconfig.connect(table.kubeconfig)

        async with aclosing(KubernetesLane(table, connect, "key")) as lane:
            return await lane.discover()

    def kubeconfig(self, folder, **user):
        cluster = {
            "server": self.url,
            "certificate-authority-data": base64.b64encode(self.authority.read_bytes()).decode(),
        }
        entries = {
            "cluster": cluster,
            "user": user or {"token": "reader-token"},
            "context": {"cluster": "rig", "user": "rig"},
        }
        (folder / "kubeconfig").write_text(
            yaml.safe_dump(
                {"current-context": "rig"} | {f"{k}s": [{"name": "rig", k: v}] for k, v in entries.items()}
            )
        )
        return folder / "kubeconfig"
