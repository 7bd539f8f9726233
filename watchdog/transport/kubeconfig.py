"""The way to a Kubernetes API server: from a kubeconfig, or from inside a pod."""

import os
import ssl
from pathlib import Path

from watchdog.config.file import expand_path
from watchdog.errors import WatchdogError
from watchdog.transport.allowed import Allowed
from watchdog.transport.http import Reader
from watchdog.transport.kubeconfig_credentials import Credentials
from watchdog.transport.kubeconfig_files import Cluster, User, choose

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
ALLOWED = Allowed(
    (
        "/api/v1/nodes",
        "/api/v1/pods",
        "/apis/batch/v1/jobs",
        "/apis/kueue.x-k8s.io/{version}/workloads",
        "/apis/resource.k8s.io/{version}/resourceclaims",
        "/apis/resource.k8s.io/{version}/resourceslices",
    )
)
_PROXY_SCHEMES = ("http://", "https://", "socks5://")


def connect(file: Path | None = None, context: str | None = None, *, allow_exec: bool = False) -> Reader:
    """Returns a client for the cluster's API server. Reading the files blocks."""
    try:
        cluster, user = _find(file, context)
        if "://" not in cluster.server:  # That means plain HTTP, as to a local proxy, and no credentials.
            cluster.server, user = f"http://{cluster.server}", User(folder=user.folder)
        if user.plug_in and not allow_exec:
            raise WatchdogError(
                "the kubeconfig gets its credentials from a program. "
                "Set allow_exec = true to run an exec plug-in, or use a token."
            )
        if cluster.proxy_url and not cluster.proxy_url.lower().startswith(_PROXY_SCHEMES):
            raise WatchdogError(f"the kubeconfig's proxy-url must start with {' or '.join(_PROXY_SCHEMES)}.")
        tls = _tls(cluster)
        return Reader(
            cluster.server.partition("?")[0],  # Kubernetes' own client leaves a query out.
            Credentials(cluster, user, tls),
            ALLOWED,
            tls=tls,
            server_name=cluster.tls_server_name or None,
            proxy=cluster.proxy_url or None,
        )
    except OSError as error:
        raise WatchdogError(
            f"{error.filename or 'a certificate'} cannot be used ({error.strerror}). Check kubeconfig."
        ) from None


def _find(file: Path | None, context: str | None) -> tuple[Cluster, User]:
    named = [expand_path(each) for each in os.environ.get("KUBECONFIG", "").split(":") if each]
    files = [file] if file else named or [expand_path("~/.kube/config")]
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host or file or ((named or context) and any(map(Path.exists, files))):
        return choose(files, context)
    if named and context:
        raise WatchdogError(f"$KUBECONFIG names no file that exists, so there is no context {context}.")
    server = (
        f"https://{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT', 443)}"
    )
    return (
        Cluster.model_validate(
            {"server": server, "certificate-authority": "ca.crt", "folder": SERVICE_ACCOUNT}
        ),
        User.model_validate({"tokenFile": "token", "folder": SERVICE_ACCOUNT}),
    )


def _tls(cluster: Cluster) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=cluster.authority() or None)
    # Many clusters' own authorities lack an extension that Python 3.13 began to insist on.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # The authority that a kubeconfig names may be an intermediate one.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cluster.insecure_skip_tls_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls
