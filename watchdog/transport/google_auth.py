"""The OAuth token exchange with Google."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio
import google.auth
from google.auth import exceptions, jwt
from google.auth.credentials import with_scopes_if_required
from google.auth.transport.requests import Request

from watchdog.config.file import decode, expand_path
from watchdog.errors import WatchdogError
from watchdog.text import RotatingSecret, hide

READ_ONLY = [
    f"https://www.googleapis.com/auth/{scope}" for scope in ("compute.readonly", "devstorage.read_only")
]
_SECONDS = 20
_FIX = (
    "Set credentials_file to a service account's key, or run `gcloud auth application-default login`, "
    "or attach a service account to this VM."
)


class _Request(Request):
    """google-auth's HTTP transport, with a time limit shorter than its own two minutes."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["timeout"] = min(kwargs.get("timeout") or _SECONDS, _SECONDS)
        return super().__call__(*args, **kwargs)  # type: ignore[no-untyped-call]


class GoogleCredentials:
    """Google access tokens, from a key file or else from application default credentials."""

    def __init__(self, file: Path | None, scopes: Sequence[str] = READ_ONLY) -> None:
        self._file = file
        self._scopes = list(scopes)
        self._credentials: Any = None
        self._token = RotatingSecret()
        self._lock = anyio.Lock()

    async def headers(self, *, renew: bool) -> Mapping[str, str]:
        async with self._lock:
            if renew or self._credentials is None or not self._credentials.valid:
                # Loading again each time picks up a rotated key or a new login.
                self._credentials = await anyio.to_thread.run_sync(self._fetch, abandon_on_cancel=True)
            self._token.hide(self._credentials.token)
            headers: dict[str, str] = {}
            self._credentials.apply(headers)
            return headers

    async def email(self) -> str | None:
        """Returns the address of the account that the credentials belong to, if it is known."""
        await self.headers(renew=False)
        known = getattr(self._credentials, "service_account_email", None) or getattr(
            self._credentials, "account", None
        )
        if not known and (token := getattr(self._credentials, "id_token", None)):
            # It came straight from Google over TLS, and decides only which profile is asked for.
            known = jwt.decode(token, verify=False).get("email")
        return str(known) if known else None

    def _fetch(self) -> Any:
        try:
            credentials = self._load()
            credentials.refresh(_Request())
        except exceptions.DefaultCredentialsError:
            raise WatchdogError(f"there are no usable Google credentials. {_FIX}") from None
        except exceptions.TransportError:
            raise WatchdogError("Google's token service could not be reached. Check the network.") from None
        except (exceptions.GoogleAuthError, ValueError) as error:
            why = str(error.args[0] if error.args else error)[:200]
            raise WatchdogError(f"Google gave no token for the credentials ({why}). {_FIX}") from None
        return credentials

    def _load(self) -> Any:
        file = self._file or _default_file()
        if file is None:
            return google.auth.default(self._scopes, _Request())[0]
        try:
            info = json.loads(decode(file.read_bytes()))
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", "it is not JSON")
            raise WatchdogError(f"the Google credentials in {file} cannot be read ({why}). {_FIX}") from None
        if not isinstance(info, dict):
            raise exceptions.DefaultCredentialsError
        for key in ("refresh_token", "client_secret"):
            hide(str(info.get(key, "")))
        with warnings.catch_warnings():
            # One warning is about files from strangers, and this is the operator's own. The other is about
            # a login without a quota project, which Compute does not need.
            warnings.simplefilter("ignore")
            credentials, _ = google.auth.load_credentials_from_dict(
                info, quota_project_id=os.environ.get("GOOGLE_CLOUD_QUOTA_PROJECT"), request=_Request()
            )
        if info.get("type") == "authorized_user" and "token_uri" in info:
            credentials = credentials.with_token_uri(info["token_uri"])
        # A user's login keeps the scopes it was granted; asking for others fails.
        return with_scopes_if_required(credentials, self._scopes)


def _default_file() -> Path | None:
    """Finds the credentials file that `google.auth.default` would, without running gcloud as it does."""
    if named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return Path(named)
    file = (
        expand_path(os.environ.get("CLOUDSDK_CONFIG") or "~/.config/gcloud")
        / "application_default_credentials.json"
    )
    return file if os.access(file, os.R_OK) else None
