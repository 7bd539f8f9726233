"""AWS credentials and request signatures. This is all that botocore is used for: its clients can do anything."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from botocore import exceptions
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.session import Session

from watchdog.errors import WatchdogError
from watchdog.text import RotatingSecret, span

# For the whole chain, which can ask STS or SSO, or run a program.
SECONDS = 60
_FIX = (
    "Set profile or credentials_file, or $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY, "
    "or attach a role to this host."
)


class AwsCredentials:
    """The keys that botocore's chain finds: in the environment, a profile, a role, SSO or instance metadata."""

    def __init__(self, profile: str | None, file: Path | None, region: str = "us-east-1") -> None:
        """`region` is where a role is assumed, unless the profile or the environment names one."""
        self._region = region
        # With a profile, botocore skips the environment, which a file that was named should outrank too.
        self._profile = profile or ("default" if file else None)
        self._file = file
        self._found: Any = None
        self._secret, self._token = RotatingSecret(), RotatingSecret()
        self._turn = anyio.Lock()
        self._working = threading.Lock()
        self.source = ""
        """botocore's name for where the keys were last found."""

    def forget(self) -> None:
        """Has the keys looked for again, because a file or a login may have been renewed."""
        self._found = None

    async def check(self) -> None:
        """Raises if there are no keys to be had."""
        await self._keys()

    async def sign(self, url: str, service: str, region: str) -> Mapping[str, str]:
        request = AWSRequest("GET", url)
        SigV4Auth(await self._keys(), service, region).add_auth(request)
        return dict(request.headers)

    async def _keys(self) -> Any:
        async with self._turn:
            with anyio.move_on_after(SECONDS):
                keys = await anyio.to_thread.run_sync(self._fetch, abandon_on_cancel=True)
                if not all(
                    each.isascii() and each.isprintable() for each in (keys.access_key, keys.token or "")
                ):
                    self.forget()
                    raise WatchdogError("the AWS key or session token has stray characters. Copy it again.")
                self._secret.hide(keys.secret_key)
                self._token.hide(keys.token or "")
                return keys
        raise _stuck()

    def _fetch(self) -> Any:
        # A search that was given up still runs, and one more for each listing would pile up.
        if not self._working.acquire(blocking=False):
            raise _stuck()
        try:
            found = self._found = self._found or self._find()
            self.source = found.method
            return found.get_frozen_credentials()
        except WatchdogError:
            raise
        except Exception as error:  # botocore lets through whatever a file, a program or a service causes.
            self.forget()
            raise WatchdogError(self._explain(error)) from None
        finally:
            self._working.release()

    def _find(self) -> Any:
        session = Session(profile=self._profile)
        if self._file:
            session.set_config_variable("credentials_file", str(self._file))
        session.set_config_variable("region", session.get_config_variable("region") or self._region)
        session.set_default_client_config(
            Config(connect_timeout=10, read_timeout=15, retries={"max_attempts": 1})
        )
        if {"mfa_serial", "role_arn"} <= session.get_scoped_config().keys():
            raise WatchdogError(
                "the AWS profile asks for an MFA code, which a daemon cannot give. Use another."
            )
        if not (found := session.get_credentials()):
            raise WatchdogError(f"there are no AWS credentials. {_FIX}")
        return found

    def _explain(self, error: Exception) -> str:
        """Words a failure. Most of botocore's own texts can quote a file or a program's output, so are not shown."""
        match error:
            case exceptions.ProfileNotFound():
                where = "credentials_file" if self._file else "~/.aws/config or ~/.aws/credentials"
                return (
                    f"there is no AWS profile {error.kwargs['profile']} in {where}. Add it, or set profile."
                )
            case exceptions.ConfigParseError():
                return f"{error.kwargs['path']} is not an AWS config file. Check its [sections] and keys."
            case exceptions.PartialCredentialsError():
                return f"the AWS credentials lack {error.kwargs['cred_var']}. Add it."
            case exceptions.SSOError() | exceptions.TokenRetrievalError():
                return (
                    "the AWS SSO login has expired. Run `aws sso login`; a role or a key does not expire so."
                )
            case exceptions.CredentialRetrievalError():
                return (
                    f"the AWS credentials of the kind {error.kwargs['provider']} could not be fetched. "
                    "`aws sts get-caller-identity`, run as this user, shows why."
                )
            case exceptions.ClientError():
                code = error.response.get("Error", {}).get("Code")
                return f"AWS refused {error.operation_name} ({code}). Check the role's trust policy and the keys."
            case exceptions.ConnectionError() | exceptions.HTTPClientError():
                return "AWS's token service could not be reached. Check the network."
            case exceptions.MissingDependencyException():
                return "credentials of this kind need botocore[crt]. Install that, or use a role or a key."
        return f"the AWS credentials cannot be used ({type(error).__name__}). {_FIX}"


def _stuck() -> WatchdogError:
    return WatchdogError(
        f"no AWS credentials came within {span(SECONDS)}. Check the profile's credential_process, and the network."
    )


@dataclass(frozen=True)
class RegionSigner:
    """Signs the requests to one service in one region."""

    credentials: AwsCredentials
    service: str
    region: str

    async def sign(self, url: str, *, renew: bool) -> Mapping[str, str]:
        if renew:
            self.credentials.forget()
        return await self.credentials.sign(url, self.service, self.region)
