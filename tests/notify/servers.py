"""What the destinations are tested against: a real mail server and Alertmanager, and strict stand-ins for the rest."""

import email
import email.policy
import html
import json
import re
import ssl
import subprocess
import time
from dataclasses import dataclass

import httpx
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from standardwebhooks import Webhook

from tests.support.servers import free_ports, listening, program
from tests.support.standins.server import StandIn
from tests.support.waiting import until
from watchdog.demo.server import Reply


class Receiver(StandIn):
    """Takes events at one secret address, and verifies them with Standard Webhooks' own library."""

    secret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
    path = "/hooks/k3y-0f-th3-receiver"

    def __init__(self, signed=True):
        super().__init__()
        self.signed, self.events, self.address = signed, [], self.url + self.path

    def answer(self, request):
        if (request.method, request.path) != ("POST", self.path):
            return self.refuse(request)
        assert request.headers.get_content_type() == "application/json"
        verify = Webhook(self.secret).verify
        self.events.append(
            verify(request.body, dict(request.headers)) if self.signed else json.loads(request.body)
        )
        return Reply(204, b"")

    @property
    def told(self):
        return [(event["data"]["workload"], event["data"]["kind"]) for event in self.events]


@dataclass
class SlackMessage:
    channel: str
    ts: str
    fields: dict
    at: float

    @property
    def shown(self):
        """The text as a person sees it."""
        return html.unescape(self.fields["text"]).replace("\u200b", "")

    @property
    def live(self):
        """All that Slack or Mattermost would turn into a mention or a link."""
        return re.findall(r"<[^>]*>|(?<!\w)@\w+|\]\(", self.fields["text"])


class Slack(StandIn):
    token = "xoxb-1234-5678-t0ken0fthebot"
    path = "/services/T000/B000/s3cret0fthehook"

    def __init__(self):
        super().__init__()
        self.address, self.messages, self.edits = self.url + self.path, [], []
        self.channels = {"C1": "C1", "#gpus": "C1", "UADA": "DADA"}

    def answer(self, request):
        assert request.headers.get_content_type() == "application/json"
        fields = json.loads(request.body)
        if request.path == self.path:
            self._keep(self.messages, "hook", fields)
            return Reply(200, b"ok", {"Content-Type": "text/html"})
        methods = {
            "/api/chat.postMessage": self._post,
            "/api/chat.update": self._update,
            "/api/auth.test": self._who,
        }
        if request.method != "POST" or request.path not in methods:
            return self.refuse(request)
        known = request.headers["Authorization"] == f"Bearer {self.token}"
        result = methods[request.path](fields) if known else "invalid_auth"
        return Reply(
            200, {"ok": False, "error": result} if isinstance(result, str) else {"ok": True} | result
        )

    def _who(self, fields):
        return {"user": "watchdog", "team": "Lab"}

    def _post(self, fields):
        if not (channel := self.channels.get(fields["channel"])):
            return "channel_not_found"
        if "thread_ts" in fields:
            if not (parent := self._find(channel, fields["thread_ts"])):
                return "cannot_reply_to_message"
            assert "thread_ts" not in parent.fields
        return {"channel": channel, "ts": self._keep(self.messages, channel, fields).ts}

    def _update(self, fields):
        if not self._find(fields["channel"], fields["ts"]):
            return "message_not_found"
        self._keep(self.edits, fields["channel"], fields).ts = fields["ts"]
        return {"channel": fields["channel"], "ts": fields["ts"]}

    def _find(self, channel, ts):
        return next((each for each in self.messages if (each.channel, each.ts) == (channel, ts)), None)

    def _keep(self, messages, channel, fields):
        assert fields["parse"] == "none" and "link_names" not in fields
        assert messages is self.edits or (fields["unfurl_links"], fields["unfurl_media"]) == (False, False)
        messages.append(
            SlackMessage(channel, f"1798200000.{len(self.requests):05}0", fields, time.monotonic())
        )
        return messages[-1]


class MailServer:
    """aiosmtpd. With TLS it takes nothing before a login."""

    user, password = "gpus", "correct hörse battery"

    def __init__(self, folder, tls="starttls"):
        self.mails, self.tried = [], []
        self.refusals = {}
        """Reply lines by recipient, or under "DATA" a list of those for the next mails."""
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        (folder / "password").write_text(self.password + "\n", encoding="utf-8")
        login = {"user": self.user, "password_file": folder / "password", "ca_file": folder / "ca.pem"}
        [port] = free_ports(1)
        self.table = {
            "host": "127.0.0.1",
            "port": port,
            "tls": tls,
            "from": "GPU watchdog <gpus@example.org>",
        }
        self.table |= {"to": ["ops@example.org"]} | (login if tls != "none" else {})
        options = {
            "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            "tls": {"ssl_context": context, "auth_require_tls": False},
            "none": {},
        }[tls]
        self._needs_login = tls != "none"
        self._controller = Controller(
            self,
            "127.0.0.1",
            port,
            server_hostname="mail",
            ready_timeout=60,
            authenticator=self._log_in,
            **options,
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def to(self, address):
        return [mail for recipients, mail in self.mails if recipients == [address]]

    def _log_in(self, server, session, envelope, mechanism, given):
        right = (given.login.decode(), given.password.decode()) == (self.user, self.password)
        return AuthResult(success=right, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self._needs_login and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        assert envelope.content.isascii()
        self.tried.append(mail := email.message_from_bytes(envelope.content, policy=email.policy.default))
        if self.refusals.get("DATA"):
            return self.refusals["DATA"].pop(0)
        self.mails.append((envelope.rcpt_tos, mail))
        return "250 OK"


class Sink(StandIn):
    """The receiver that Alertmanager notifies."""

    def __init__(self):
        super().__init__()
        self.alerts = []

    def answer(self, request):
        self.alerts += json.loads(request.body)["alerts"]
        return Reply(200, b"")

    def heard(self, status, name):
        return [e for e in self.alerts if (e["status"], e["labels"]["alertname"]) == (status, name)]


class Alertmanager:
    """The real one, with clustering off."""

    def __init__(self, folder, sink):
        self._program = program("prometheus-alertmanager", "apt-get install prometheus-alertmanager")
        self._folder, [self._port] = folder, free_ports(1)
        self.url = f"http://127.0.0.1:{self._port}"
        folder.mkdir()
        (folder / "config.yml").write_text(
            "route: {receiver: sink, group_by: ['...'], group_wait: 10ms, group_interval: 200ms}\n"
            f"receivers: [{{name: sink, webhook_configs: [{{url: '{sink.url}', send_resolved: true}}]}}]\n"
        )

    def __enter__(self):
        options = (
            f"--config.file={self._folder}/config.yml",
            f"--storage.path={self._folder}/data",
            f"--web.listen-address=127.0.0.1:{self._port}",
            f"--web.external-url={self.url}",
            "--cluster.listen-address=",
        )
        self._process = subprocess.Popen([self._program, *options], stderr=subprocess.DEVNULL)
        until(lambda: listening("127.0.0.1", self._port) and httpx.get(f"{self.url}/-/ready").is_success)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def alerts(self):
        return httpx.get(f"{self.url}/api/v2/alerts", timeout=30).json()

    def firing(self):
        return sorted((each["labels"].get("workload"), each["labels"]["alertname"]) for each in self.alerts())
