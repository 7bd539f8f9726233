"""The user name that OS Login gives our credentials. Administrators can change it, so it is asked for."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

import anyio
from pydantic import Field

from watchdog.errors import WatchdogError
from watchdog.lanes.rows import Row, Text, read
from watchdog.transport.http import Reader

_SECONDS = 3600


class _Account(Row):
    """A POSIX account in an OS Login profile."""

    username: Text
    primary: bool = False


class _Profile(Row):
    """An OS Login profile."""

    posix_accounts: list[_Account] = Field(default_factory=list)


class OsLogin:
    """Looks up and caches the SSH user name that Google's OS Login gives our credentials."""

    def __init__(self, reader: Reader, email: Callable[[], Awaitable[str | None]]) -> None:
        self._reader = reader
        self._email = email
        self._good_until = 0.0
        self.user: str | None = None
        self.remark: str | None = None

    async def look_up(self) -> None:
        if anyio.current_time() < self._good_until:
            return
        try:
            self.user, self.remark = await self._ask(), None
            self._good_until = anyio.current_time() + _SECONDS
        except WatchdogError as error:
            self.remark = f"the OS Login user name is not known: {error} Set ssh.user for this project."

    async def _ask(self) -> str:
        email = await self._email()
        if not email:
            raise WatchdogError("the credentials do not say whose they are.")
        response = await self._reader.get(f"/v1/users/{quote(email, safe='@')}/loginProfile")
        if response.status != 200:
            raise WatchdogError(f"Google answered {response.status}.")
        accounts = read(_Profile, response.json(), "The login profile").posix_accounts
        if not accounts:
            raise WatchdogError(f"{email} has no account yet; adding its SSH key to OS Login makes one.")
        return max(accounts, key=lambda account: account.primary).username
