"""What kubectl accepts, we accept: each case is put to both, against a real API server."""

import base64
import json
import os
import shutil
import subprocess
from contextlib import aclosing

import pytest
import yaml

from tests.support.kubernetes import INSTALL, JWT
from tests.support.servers import PATH, unavailable
from tests.support.standins.server import StandIn
from watchdog.demo.machine import write_program
from watchdog.demo.server import Reply
from watchdog.errors import WatchdogError
from watchdog.transport import kubeconfig
from watchdog.transport.allowed import Allowed

pytestmark = pytest.mark.xdist_group("kubernetes")

# The server refuses this to all but its administrator, and names the user in doing so.
SECRETS = "/api/v1/secrets"
EXEC = "apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never"
CLUSTER = "server: URL, certificate-authority: ca.crt"
PLUG_IN = """#!/bin/sh
printf '%s\\n' "$(printf %s "$KUBERNETES_EXEC_INFO")" "${EMPTY-unset}" "$@" >"${0%/*}/told"
cat "${0%/*}/${ANSWER:-token.json}"
"""


def config(user="token: reader-token", cluster=CLUSTER, name="lab", more=""):
    return (
        f"apiVersion: v1\nkind: Config\ncurrent-context: {name}\n"
        f"contexts:\n- name: {name}\n  context: {{cluster: c, user: u}}\n"
        f"clusters:\n- name: c\n  cluster: {{{cluster}}}\nusers:\n- name: u\n  user: {{{user}}}\n{more}"
    )


def plug_in(more="", answer="token.json"):
    return f"exec: {{{EXEC}, command: ./plug-in, env: [{{name: ANSWER, value: {answer}}}, {{name: EMPTY}}], {more}}}"


EXTENSION = "extensions: [{name: client.authentication.k8s.io/exec, extension: {audience: a, port: 1, day: 2026-01-05}}]"
CASES = {
    "a closing ---": config(more="---\n"),
    "a second document": config(more="---\n" + config("token: nobody-token") + "]["),
    "JSON with tabs": json.dumps(yaml.safe_load(config()), indent="\t"),
    "tabs after values and colons": config().replace("kind: Config\n", "kind:\tConfig\t\n"),
    "a byte order mark and CRLF": "\ufeff" + config().replace("\n", "\r\n"),
    "a name like a date": config(name="2026-01-05"),
    "a name like a time": config(name="10:30"),
    "anchors": config("<<: *base").replace("kind: Config", "kind: Config\nx: &base {token: least-token}"),
    "a key that is repeated": config("token: nobody-token, token: least-token"),
    "unused entries with only a name": config(more="- name: spare\n- name: other\n  user: null\n"),
    "null and empty fields": config(
        "token: reader-token, auth-provider: null, exec: null, tokenFile: '', client-key: '', as: ''",
        f"{CLUSTER}, proxy-url: '', tls-server-name: '', certificate-authority-data: '', extensions: null",
    ),
    "a comment in the CA file": config(cluster="server: URL, certificate-authority: commented.crt"),
    "a comment in the CA data": config(cluster="server: URL, certificate-authority-data: COMMENTED"),
    "a server with a closing slash": config(cluster="server: URL/, insecure-skip-tls-verify: yes"),
    "a server with a query": config(cluster="server: 'URL/?timeout=30s', insecure-skip-tls-verify: yes"),
    "a server name": config(cluster=f"{CLUSTER}, tls-server-name: kubernetes.default"),
    "a token beside a tokenFile that is gone": config("token: least-token, tokenFile: gone"),
    "a token beside a tokenFile": config("token: least-token, tokenFile: token"),
    "a token beside a plug-in that cannot run": config(
        f"token: least-token, exec: {{{EXEC}, command: ./gone}}"
    ),
    "a tokenFile beside a plug-in": config(f"tokenFile: token, {plug_in()}"),
    "a certificate beside a plug-in": config(
        f"client-certificate: both.pem, client-key: both.pem, {plug_in()}"
    ),
    "an OIDC token": config(
        "auth-provider: {name: oidc, config: {idp-issuer-url: URL, client-id: a, id-token: JWT}}"
    ),
    "impersonation": config(
        "token: admin-token, as: ada, as-uid: '7', as-user-extra: {example.org/a: [b, c]}"
    ),
    "impersonated groups": config("token: admin-token, as: ada, as-groups: ['system:masters', a, b]"),
    "a plug-in with odd arguments": config(plug_in("args: [=, 2026-01-05, '', 1:30]")),
    "a plug-in that answers in YAML": config(plug_in(answer="token.yaml")),
    "a plug-in that gives a certificate": config(plug_in(answer="certificate.json")),
    "a plug-in that is told of the cluster": config(
        plug_in("provideClusterInfo: true"), f"{CLUSTER}, {EXTENSION}"
    ),
    "a plug-in that is told of a commented CA": config(
        plug_in("provideClusterInfo: true"),
        "server: URL, certificate-authority: commented.crt, disable-compression: true",
    ),
    "several files": (
        "",
        None,
        "current-context: lab\nusers: [{name: u, user: {token: least-token}}]",
        config().replace("current-context: lab", "current-context: other"),
    ),
}


@pytest.fixture(autouse=True)
def _may_ask_for_secrets(monkeypatch):
    """The refusal of this path names the user that asked. The lane's own list does not have it."""
    monkeypatch.setattr(kubeconfig, "ALLOWED", Allowed((SECRETS,)))


@pytest.fixture
def write(api_server, tmp_path, monkeypatch):
    """Writes kubeconfigs into a folder that has all that they name, and sets $KUBECONFIG to them."""
    folder, authority = tmp_path / "kube", api_server.authority.read_bytes()
    certificate, key = ((api_server.folder / f"client.{end}").read_text() for end in ("crt", "key"))
    commented = "# Autorité de test\n".encode("latin-1") + authority

    def credential(**status):
        return {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}

    write_program(folder / "plug-in", PLUG_IN)
    for name, text in {
        "token": "nobody-token\n",
        "both.pem": f"# é\n{certificate}{key}",
        "token.json": json.dumps(
            credential(token="least-token", expirationTimestamp="2099-01-01T00:00:00.123456789Z")
        ),
        "token.yaml": yaml.safe_dump(credential(token="least-token", expirationTimestamp=None)),
        "certificate.json": json.dumps(credential(clientCertificateData=certificate, clientKeyData=key)),
    }.items():
        (folder / name).write_text(text)
    (folder / "ca.crt").write_bytes(authority)
    (folder / "commented.crt").write_bytes(commented)
    values = {"URL": api_server.url, "JWT": JWT}
    values["COMMENTED"] = base64.b64encode(commented).decode()

    def write(*texts):
        for number, text in enumerate(texts):
            if text is not None:
                for name, value in values.items():
                    text = text.replace(name, value)
                (folder / f"{number}").write_text(text)
        monkeypatch.setenv("KUBECONFIG", ":".join(f"{folder}/{number}" for number in range(len(texts))))
        return folder

    return write


def kubectl():
    """The plain program. The Cloud SDK's is a launcher, which may run gcloud."""
    found = filter(None, (shutil.which("kubectl", path=folder) for folder in PATH.split(":")))
    plain = (each for each in found if "google-cloud" not in os.path.realpath(each))
    return next(plain, None) or unavailable(f"kubectl is missing. Install it with: {INSTALL}")


def told(folder):
    """What the plug-in was last given, if it ran."""
    if (file := folder / "told").exists():
        info, *rest = file.read_text().splitlines()
        file.unlink()
        return json.loads(info), rest
    return None


@pytest.mark.parametrize("case", CASES)
async def test_we_are_the_user_that_kubectl_is(write, case):
    folder = write(*CASES[case] if isinstance(CASES[case], tuple) else [CASES[case]])
    variables = {name: os.environ[name] for name in ("PATH", "HOME", "KUBECONFIG")}
    done = subprocess.run(
        [kubectl(), "get", "--raw", SECRETS],
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 or "cannot list" in done.stderr, done.stderr
    to_kubectl = told(folder)
    # A plug-in that kubectl does not run needs no permission.
    async with aclosing(kubeconfig.connect(allow_exec=bool(to_kubectl))) as reader:
        response = await reader.get(SECRETS)
    assert response.status == (403 if done.returncode else 200)
    assert response.json().get("message", "") in done.stderr
    assert told(folder) == to_kubectl


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (config("token: [hush-hush"), "stops being YAML at line"),
        (config("token: [hush-hush]"), "user u has an unexpected token"),
        (config('token: "hush-hush\\nx"'), "a character that no token has"),
        (config(cluster="certificate-authority: ca.crt"), "cluster c has no server"),
        (config().replace("cluster: c,", "cluster: d,"), 'no cluster "d"'),
        (config().replace("current-context: lab", ""), "no current-context. Set context to one of: lab."),
        (config(cluster="server: URL, certificate-authority: token"), "holds no certificate"),
        (config(cluster="server: URL, certificate-authority: gone"), "gone cannot be used"),
        (config(cluster=f"{CLUSTER}, proxy-url: 'ftp://hush-hush@127.0.0.1'"), "proxy-url must start with"),
        (config("client-certificate: ca.crt"), "its key is missing"),
        (config("tokenFile: gone"), "tokenFile failed"),
        (config("auth-provider: {name: gcp}"), "auth-provider gcp is not supported"),
        (config(f"exec: {{{EXEC}, command: ./gone, installHint: Install gone.}}"), "Install gone."),
        (config(plug_in(answer="token")), "it gave no credential"),
        ("- hush-hush", "the file has an unexpected shape"),
    ],
)
async def test_what_is_refused_is_named_and_not_quoted(write, text, said):
    write(text)
    with pytest.raises(WatchdogError) as raised:
        async with aclosing(kubeconfig.connect(allow_exec=True)) as reader:
            await reader.get(SECRETS)
    assert (said in str(raised.value), "hush" in str(raised.value)) == (True, False), raised.value


async def test_a_server_with_no_scheme_is_plain_http_and_gets_no_token(write):
    with StandIn() as server:
        server.outage = Reply(200, {})
        write(config(cluster=f"server: '{server.url.removeprefix('http://')}'"))
        async with aclosing(kubeconfig.connect()) as reader:
            assert (await reader.get(SECRETS)).status == 200
    assert ["Authorization" in request.headers for request in server.requests] == [False]
