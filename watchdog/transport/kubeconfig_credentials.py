"""The credentials of a kubeconfig's user, as headers and as a client certificate."""

import base64
import json
import math
import ssl
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import anyio
import yaml
from pydantic import AwareDatetime, Field

from watchdog.errors import WatchdogError
from watchdog.text import RotatingSecret, clean
from watchdog.transport.kubeconfig_files import Cluster, Entry, PlugIn, User, parse
from watchdog.transport.local import spawn
from watchdog.transport.stream import Unreachable, read_all

_PLUG_IN_SECONDS = 30
# A credential is renewed this long before it expires, so that it lasts through a listing.
_MARGIN_SECONDS = 60
# By where the tokens come from. A lane makes new `Credentials` after each failure, and at each reload.
_HIDDEN: dict[object, RotatingSecret] = defaultdict(RotatingSecret)


class _Credential(Entry):
    """The status of the ExecCredential that a plug-in prints."""

    token: str = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: str = Field("", alias="clientKeyData")
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class Credentials:
    """A token, a token file, a password, a client certificate or an exec plug-in."""

    def __init__(self, cluster: Cluster, user: User, tls: ssl.SSLContext) -> None:
        """Reading the user's certificate blocks."""
        self._user = user
        self._tls = tls
        self._token = user.token
        self._hidden = _HIDDEN[cluster.server, user.folder / user.token_file, repr(user.plug_in)]
        self._good_until = 0.0
        self._cluster_info = (
            _describe(cluster) if user.plug_in and user.plug_in.provide_cluster_info else None
        )
        if provider := user.auth_provider:
            # Renewing it means writing to the kubeconfig, which is left to the user's own client.
            self._token = user.token or str(provider.config.get("id-token") or "")
            if not self._token:
                raise WatchdogError(
                    f"the kubeconfig's auth-provider {provider.name} is not supported. "
                    "Use a token, or an exec plug-in with allow_exec = true."
                )
        if user.has_certificate:
            self._add_certificate(
                user.pem(user.client_certificate, user.client_certificate_data),
                user.pem(user.client_key, user.client_key_data),
            )

    async def headers(self, *, renew: bool) -> Mapping[str, str]:
        user = self._user
        if user.token_file:
            await self._read_token_file()
        elif user.plug_in and (renew or time.time() >= self._good_until):
            await self._run(user.plug_in)
        scheme, secret = "Bearer", self._token.strip()
        if user.username and not secret:
            scheme, secret = "Basic", base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        self._hidden.hide(secret)
        if not secret.isascii() or not secret.isprintable():
            raise WatchdogError("the kubeconfig's token has a character that no token has. Copy it again.")
        return ({"Authorization": f"{scheme} {secret}"} if secret else {}) | _impersonation(user)

    async def _read_token_file(self) -> None:
        """Reads the file again, as it is replaced every hour or so. While it is gone, the last token stands."""
        try:
            data = await anyio.Path(self._user.folder / self._user.token_file).read_bytes()
            self._token = data.decode(errors="replace").strip() or self._token
        except OSError as error:
            if not self._token:
                raise WatchdogError(f"the kubeconfig's tokenFile failed: {error.strerror}.") from None

    async def _run(self, plug_in: PlugIn) -> None:
        output = await self._output(plug_in)
        try:
            given = _Credential.model_validate(parse(output)["status"])
        except (yaml.YAMLError, ValueError, KeyError, TypeError):
            given = _Credential.model_validate({})
        if not given.token and not given.certificate:
            raise WatchdogError("the kubeconfig's exec plug-in failed: it gave no credential.")
        if given.certificate:
            self._add_certificate(given.certificate, given.key)
        self._token = given.token
        self._good_until = given.expires.timestamp() - _MARGIN_SECONDS if given.expires else math.inf

    async def _output(self, plug_in: PlugIn) -> str:
        spec = {"interactive": False} | ({"cluster": self._cluster_info} if self._cluster_info else {})
        request = {"kind": "ExecCredential", "apiVersion": plug_in.api_version, "spec": spec}
        variables = {each.name: each.value for each in plug_in.env if each.name}
        variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, separators=(",", ":"), default=str)
        program = str(self._user.folder / plug_in.command) if "/" in plug_in.command else plug_in.command
        try:
            channel = await spawn(
                [program, *(each or "" for each in plug_in.args)], variables=variables, alone=True
            )
        except Unreachable as error:
            raise WatchdogError(
                f"the kubeconfig's exec plug-in {error} {clean(plug_in.install_hint)}".strip()
            ) from None
        try:
            with anyio.fail_after(_PLUG_IN_SECONDS):
                code, output = await read_all(channel, 1024 * 1024)
        except TimeoutError:
            raise WatchdogError(
                "the kubeconfig's exec plug-in did not finish. It may be waiting for a login."
            ) from None
        finally:
            channel.close()
        if code:
            raise WatchdogError(f"the kubeconfig's exec plug-in exited {code}. Run it by hand to see why.")
        return output

    def _add_certificate(self, certificate: str, key: str) -> None:
        # Python reads a key only from a file. This one is private, and gone at once.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(f"{certificate}\n{key}\n")
            file.flush()
            try:
                self._tls.load_cert_chain(file.name, password=lambda: "")
            except ssl.SSLError:
                raise WatchdogError(
                    "the kubeconfig's client certificate cannot be used: its key is missing, locked or another's."
                ) from None


def _describe(cluster: Cluster) -> dict[str, Any]:
    """Returns what a plug-in with `provideClusterInfo` is told of the cluster."""
    own = (each.extension for each in cluster.extensions if each.name == "client.authentication.k8s.io/exec")
    authority = (
        (cluster.folder / cluster.certificate_authority).read_bytes()
        if cluster.certificate_authority
        else b""
    )
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": cluster.certificate_authority_data
        or base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    return {name: value for name, value in fields.items() if value} | {"config": next(own, None)}


def _impersonation(user: User) -> dict[str, str]:
    pairs = [("user", user.as_user), ("uid", user.as_uid), *(("group", each) for each in user.as_groups)]
    pairs += (
        (f"extra-{quote(key, safe='')}", v) for key, values in user.as_user_extra.items() for v in values
    )
    # The server wants a header line for each group, and a mapping holds a name once. Names ignore case, so
    # each line gets a spelling of its own.
    return {
        "".join(c.upper() if line >> place & 1 else c for place, c in enumerate("impersonate"))
        + f"-{name}": value
        for line, (name, value) in enumerate(pairs)
        if value
    }
