"""The OS Login profile of our credentials: the user name that it gives them, and the SSH keys that it accepts."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

import anyio
from pydantic import Field

from watchdog import clock
from watchdog.errors import WatchdogError
from watchdog.lanes.gcp import refusals
from watchdog.lanes.rows import Row, Text, read
from watchdog.model import SshOptions
from watchdog.text import when
from watchdog.transport.allowed import Allowed
from watchdog.transport.http import Reader
from watchdog.transport.public_keys import public_half

_SECONDS = 3600


class _Account(Row):
    """A POSIX account in an OS Login profile."""

    username: Text = ""
    primary: bool = False
    operating_system_type: str = ""


class _Key(Row):
    """An SSH public key in an OS Login profile."""

    key: str = ""
    expiration_time_usec: int = 0


class Profile(Row):
    """An OS Login profile."""

    posix_accounts: list[_Account] = Field(default_factory=list)
    ssh_public_keys: dict[str, _Key] = Field(default_factory=dict)


class OsLogin:
    """Looks up and caches how to log in to VMs with OS Login. Administrators can change a user's name there."""

    ALLOWED = Allowed(("/v1/users/{email}/loginProfile",))

    def __init__(
        self, reader: Reader, project: str, ssh: SshOptions, email: Callable[[], Awaitable[str | None]]
    ) -> None:
        self._reader = reader
        self._project = project
        self._ssh = ssh
        self._email = email
        self._good_until = 0.0
        self._who = "the account"
        self.user = ssh.user
        self.remark: str | None = None
        """What is known to stand in the way of a login."""

    async def look_up(self) -> None:
        if self._ssh.user or anyio.current_time() < self._good_until:
            return
        try:
            profile = await self._ask()
            self.user = self._user_in(profile)
        except WatchdogError as error:
            self.remark = f"the OS Login user name is not known: {error} Or set ssh.user for this project."
            return
        self.remark = await self._missing_key(profile)
        self._good_until = anyio.current_time() + (0 if self.remark else _SECONDS)

    def refusal_advice(self, service_account: str | None) -> str:
        """Says what to do if a VM with OS Login, which runs as this service account, refuses our key."""
        if self.remark:
            return f"The VM uses OS Login, and {self.remark}"
        own_name = when(
            self._ssh.user,
            "Keys in metadata do not count there: ssh.user must be unset, or the name in an OS Login profile "
            "that has the key. ",
        )
        acting = when(service_account, f", roles/iam.serviceAccountUser on {service_account}")
        return (
            f"The VM uses OS Login. {own_name}Give {self._who} roles/compute.osLogin{acting} and, if it is "
            "from another organisation, roles/compute.osLoginExternalUser."
        )

    async def _ask(self) -> Profile:
        email = await self._email()
        if not email:
            raise WatchdogError("the credentials do not say whose they are. Use a service account.")
        self._who = email
        response = await self._reader.get(
            f"/v1/users/{quote(email, safe='@')}/loginProfile", {"projectId": self._project}
        )
        if response.status != 200:
            fix = refusals.fix_for(response, "Cloud OS Login", f"Give {email} roles/compute.osLogin.")
            raise refusals.failure(response, fix)
        return read(Profile, response.json(), "The login profile")

    def _user_in(self, profile: Profile) -> str:
        accounts = [
            each
            for each in profile.posix_accounts
            if each.username and each.operating_system_type != "WINDOWS"
        ]
        if not accounts:
            raise WatchdogError(
                f"{self._who} has no account yet. Adding its SSH key makes one: {self._add_key()}."
            )
        return max(accounts, key=lambda account: account.primary).username

    async def _missing_key(self, profile: Profile) -> str | None:
        """Says so if the profile lacks our key. Without a `key_file`, any key in it may be ours."""
        ours = self._ssh.key_file and await public_half(self._ssh.key_file, self._ssh)
        keys = [each for each in profile.ssh_public_keys.values() if not ours or ours in each.key.split()]
        now = clock.now().epoch * 1e6
        if any(not each.expiration_time_usec or each.expiration_time_usec > now for each in keys):
            return None
        state = "has expired in" if keys else "is not in"
        return f"our SSH key {state} the OS Login profile of {self._who}. Add it: {self._add_key()}."

    def _add_key(self) -> str:
        # gcloud adds the key to the profile of its own account, unless it is told to act as another.
        flag = "impersonate-service-account" if self._who.endswith(".gserviceaccount.com") else "account"
        options = f"--key-file=KEY.pub --project={self._project} --{flag}={self._who}"
        return f"`gcloud compute os-login ssh-keys add {options}`"
