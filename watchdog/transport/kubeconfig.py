"""The way to a Kubernetes API server: from a kubeconfig, or from inside a pod."""

import base64
import json
import os
import ssl
import tempfile
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio
import yaml

from watchdog.config.file import decode, expand_path
from watchdog.errors import WatchdogError
from watchdog.text import hide
from watchdog.transport.http import Reader
from watchdog.transport.local import spawn
from watchdog.transport.stream import read_all

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PLUG_IN_SECONDS = 30


def connect(file: Path | None = None, context: str | None = None, *, allow_exec: bool = False) -> Reader:
    """Returns a client for the cluster's API server.

    Reading the files blocks. No error quotes a kubeconfig, which holds secrets.
    """
    named = [file] if file else [expand_path(p) for p in os.environ.get("KUBECONFIG", "").split(":") if p]
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    files = named or [expand_path("~/.kube/config")]
    try:
        if host and not named:
            server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT', 443)}"
            cluster: dict[str, Any] = {
                "server": server,
                "certificate-authority": "ca.crt",
                "folder": SERVICE_ACCOUNT,
            }
            user: dict[str, Any] = {"tokenFile": "token", "folder": SERVICE_ACCOUNT}
        else:
            cluster, user = _choose(files, context)
        tls = _tls(cluster, user)
        if "auth-provider" in user or ("exec" in user and not allow_exec):
            raise WatchdogError(
                "the kubeconfig gets its credentials from a program. "
                "Set allow_exec = true to run an exec plug-in, or use a token."
            )
        return Reader(
            cluster["server"],
            _Credentials(user, tls),
            tls=tls,
            server_name=cluster.get("tls-server-name"),
            proxy=cluster.get("proxy-url"),
        )
    except OSError as error:
        raise WatchdogError(
            f"{error.filename or 'a certificate'} cannot be used ({error.strerror}). Check kubeconfig."
        ) from None
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError):
        raise WatchdogError(f"{files[0]} is not a valid kubeconfig.") from None


def _choose(files: list[Path], wanted: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the cluster and the user of a context. Of several files, the first to name an entry wins."""
    entries: dict[tuple[str, str], dict[str, Any]] = {}
    for file in [file for file in files if file.exists()] or files:
        config = yaml.safe_load(decode(file.read_bytes()))
        wanted = wanted or config.get("current-context")
        for kind in ("context", "cluster", "user"):
            for entry in config.get(f"{kind}s") or ():
                entries.setdefault((kind, entry["name"]), {**(entry[kind] or {}), "folder": file.parent})
    if not (context := entries.get(("context", str(wanted)))):
        known = ", ".join(name for kind, name in entries if kind == "context")
        raise WatchdogError(f"the kubeconfig has no context {wanted}. Set context to one of: {known}.")
    return entries["cluster", context["cluster"]], entries.get(("user", context.get("user", "")), {})


def _pem(entry: dict[str, Any], key: str) -> str:
    if data := entry.get(f"{key}-data"):
        return base64.b64decode(data).decode()
    return str((entry["folder"] / entry[key]).read_text()) if entry.get(key) else ""


def _tls(cluster: dict[str, Any], user: dict[str, Any]) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=_pem(cluster, "certificate-authority") or None)
    # Many clusters' own authorities lack an extension that Python 3.13 began to insist on.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    _add_certificate(tls, _pem(user, "client-certificate"), _pem(user, "client-key"))
    return tls


def _add_certificate(tls: ssl.SSLContext, certificate: str, key: str) -> None:
    if certificate:
        # Python reads a key only from a file. This one is private, and gone at once.
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(f"{certificate}\n{key}\n")
            file.flush()
            tls.load_cert_chain(file.name, password=lambda: "")


class _Credentials:
    """The credentials of a kubeconfig's user: a token, a token file or an exec plug-in."""

    def __init__(self, user: dict[str, Any], tls: ssl.SSLContext) -> None:
        self._user = user
        self._tls = tls
        self._token = str(user.get("token") or "")
        self._good_until = 0.0

    async def headers(self, *, renew: bool) -> Mapping[str, str]:
        try:
            if file := self._user.get("tokenFile"):  # It is replaced every hour or so.
                self._token = await anyio.Path(self._user["folder"] / file).read_text()
            elif "exec" in self._user and (renew or time.time() >= self._good_until):
                await self._run_plug_in(self._user["exec"])
        except TimeoutError:
            raise WatchdogError(
                "the kubeconfig's exec plug-in did not finish. It may be waiting for a login."
            ) from None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            why = getattr(error, "strerror", None) or "it gave no credential"
            raise WatchdogError(
                f"the kubeconfig's {'tokenFile' if file else 'exec plug-in'} failed: {why}."
            ) from None
        hide(token := self._token.strip())
        return {"Authorization": f"Bearer {token}"} if token else {}

    async def _run_plug_in(self, plug_in: dict[str, Any]) -> None:
        request = {
            "apiVersion": plug_in.get("apiVersion"),
            "kind": "ExecCredential",
            "spec": {"interactive": False},
        }
        variables = {each["name"]: each["value"] for each in plug_in.get("env") or ()} | {
            "KUBERNETES_EXEC_INFO": json.dumps(request)
        }
        program = (
            str(self._user["folder"] / plug_in["command"])
            if "/" in plug_in["command"]
            else plug_in["command"]
        )
        channel = await spawn([program, *(plug_in.get("args") or ())], variables=variables, alone=True)
        try:
            with anyio.fail_after(_PLUG_IN_SECONDS):
                code, output = await read_all(channel, 1024 * 1024)
        finally:
            channel.close()
        if code:
            raise WatchdogError(f"the kubeconfig's exec plug-in exited {code}. Run it by hand to see why.")
        status = json.loads(output)["status"]
        _add_certificate(self._tls, status.get("clientCertificateData", ""), status.get("clientKeyData", ""))
        expiry = status.get("expirationTimestamp")
        self._token, self._good_until = (
            status.get("token", ""),
            datetime.fromisoformat(expiry).timestamp() - 60 if expiry else float("inf"),
        )
