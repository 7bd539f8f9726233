"""Talks to the mail server, with each failure sorted by what can be done about it."""

import contextlib
import re
import socket
import ssl
from collections.abc import AsyncIterator

import aiosmtplib
import anyio

from watchdog.destinations.email import addresses
from watchdog.destinations.email.spec import PASSWORD, PORTS, EmailTable
from watchdog.errors import WatchdogError
from watchdog.notify.destination import ChannelBusy, ChannelRefused, Misconfigured, Retryable
from watchdog.text import when

SECONDS = 30
_GOODBYE_SECONDS = 1
# Many servers keep their objections to the sender until they are given a recipient.
_ABOUT_US = re.compile(r"authenticat|sender|client host|helo", re.IGNORECASE)
# RFC 3463's codes for the recipient's address and mailbox, and Exchange's for a group that takes no outside mail.
_ABOUT_RECIPIENT = re.compile(r"5\.(1\.[1-6]|1\.10|2\.[12]|7\.13[3-6])\b")
_LOG_IN = "Check from, and whether the server wants a user and password."


class Relay:
    """The mail server of one table."""

    def __init__(self, table: EmailTable) -> None:
        self.sender = addresses.parse(table.sender)
        self._table = table
        self._port = table.port or PORTS[table.tls_mode]
        self.name = f"{table.host}:{self._port}"
        self._password = PASSWORD.read(table.password_file) if table.user else None
        try:
            self._tls = ssl.create_default_context(cafile=table.ca_file)
        except OSError as error:
            raise WatchdogError(f"ca_file cannot be used ({error.strerror}). Give a PEM file.") from None

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[aiosmtplib.SMTP]:
        """Connects and logs in. Errors from the block come out as those of `notify.destination`."""
        table, own_name = self._table, socket.gethostname()
        smtp = aiosmtplib.SMTP(
            hostname=table.host,
            port=self._port,
            username=table.user,
            password=self._password,
            # The library would ask DNS for this, and strict servers want a name with a dot.
            local_hostname=own_name if "." in own_name else f"gpu-watchdog.{self.sender.domain}",
            use_tls=table.tls_mode == "tls",
            start_tls=table.tls_mode == "starttls",
            tls_context=self._tls,
            timeout=SECONDS,
        )
        try:
            with anyio.fail_after(2 * SECONDS):
                await smtp.connect()
                yield smtp
        except (aiosmtplib.SMTPException, OSError) as error:
            raise self._sorted(error) from None
        else:
            # The mail has been taken, so nothing that happens now may have it sent again.
            with contextlib.suppress(aiosmtplib.SMTPException, OSError):
                await smtp.quit(timeout=_GOODBYE_SECONDS)
        finally:
            smtp.close()

    def _sorted(self, error: BaseException) -> WatchdogError:
        server = f"The mail server {self.name}"
        if isinstance(error, aiosmtplib.SMTPRecipientsRefused):
            error = error.recipients[0]
        if isinstance(error, aiosmtplib.SMTPResponseException):
            return _refusal(server, error)
        for cause in (error, error.__cause__):
            if isinstance(cause, ssl.SSLCertVerificationError):
                return Misconfigured(
                    f"{server} has a certificate that is not trusted: {cause.verify_message.rstrip('.')}. "
                    "Check host, or name its authority in ca_file."
                )
        if isinstance(error, OSError):
            why = str(error).rpartition(f"{self._port}: ")[2].rstrip(".") or "no answer"
            return Retryable(
                f"{server} could not be reached: {why}. "
                f'If that lasts, check host, port and tls = "{self._table.tls_mode}".'
            )
        if "starttls" in str(error).lower():
            return Misconfigured(
                f'{server} offers no STARTTLS. Check port, or set tls = "none" for a relay that needs no login.'
            )
        return Misconfigured(f"{server} cannot be used: {str(error).rstrip('.')}. Check user and tls.")


def _refusal(server: str, error: aiosmtplib.SMTPResponseException) -> WatchdogError:
    said = f'"{error.code} {error.message[:200]}".'
    if isinstance(error, aiosmtplib.SMTPRecipientRefused) and error.code not in (421, 530):
        refused = f"{server} refused {error.recipient}: {said}"
        # 552 is a full mailbox, which RFC 5321 has clients treat as passing.
        if error.code < 500 or error.code == 552:
            return ChannelBusy(refused)
        words = error.message.replace(error.recipient, "")
        if _ABOUT_RECIPIENT.match(words):
            return ChannelRefused(f"{refused} Check that address.")
        if not _ABOUT_US.search(words):
            relaying = when(
                "relay" in words.lower(), ", and whether the server passes mail on only after a login"
            )
            return ChannelRefused(f"{refused} Check that address{relaying}.")
    if error.code < 500:
        return Retryable(f"{server} said {said}")
    if isinstance(error, aiosmtplib.SMTPAuthenticationError):
        return Misconfigured(f"{server} refused the login: {said} Check user and the password.")
    if isinstance(error, aiosmtplib.SMTPDataError):
        # This may be about one mail, its recipient or every mail, so it is kept and the others go ahead.
        kind = ChannelRefused if error.message.startswith("5.1.1") else WatchdogError
        return kind(f"{server} refused a mail: {said}")
    return Misconfigured(f"{server} said {said} {_LOG_IN}")
