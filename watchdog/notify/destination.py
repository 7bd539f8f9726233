"""What the dispatcher needs of a destination, and the three ways in which sending can fail."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol, runtime_checkable

from watchdog.errors import WatchdogError
from watchdog.model import Alert, Kind
from watchdog.model.delivery import Channel, Receipt
from watchdog.wording.message import Message

# One message of most chat services holds about 4,000 characters. This leaves room for the lines around a list.
LIST_LENGTH = 3300


class Retryable(WatchdogError):
    """Try again: the fault should pass by itself."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The wait that the service asked for, if it did."""


class Misconfigured(WatchdogError):
    """No message will get through to this channel until a person acts. The text says how."""


class ChannelRefused(Misconfigured):
    """The service works, but refuses this one channel for good: the bot is blocked, or there is no such mailbox.

    For the operators' channel this is like any `Misconfigured`. An owner's copy is dropped, and the operators told.
    """


class ChannelBusy(Retryable):
    """The service works, but this one channel takes nothing for now, as when a mailbox is full."""


class Undeliverable(WatchdogError):
    """This one message is at fault, and can never be sent."""


def why(error: Exception) -> str:
    """Returns what may be shown of an error in sending. The text of a strange one could hold a secret."""
    return str(error) if isinstance(error, WatchdogError) else f"sending crashed ({type(error).__name__})"


def is_of_channel(error: Exception) -> bool:
    """Whether the destination's other channels may well be working."""
    return isinstance(error, ChannelRefused | ChannelBusy) or not isinstance(error, Retryable | Misconfigured)


class Address(NamedTuple):
    """Where in a destination a message goes. Only alerts for one address are sent as one message."""

    channel: Channel
    thread_id: int | None = None


@dataclass(frozen=True)
class Outgoing:
    """One message to send."""

    address: Address
    message: Message
    alerts: Sequence[Alert]
    """What it tells of: one alert, or as many as its destination's `Grouping` puts together."""
    sound: bool = False
    reply_to: Receipt | None = None
    """The first message of its episode."""
    to_owner: bool = False
    """It goes to the own channel of the person whose workloads it is about."""
    muted: bool = False
    """Quiet hours or a snooze apply, so nobody is to be disturbed by it, loud or not."""
    threads: Sequence[Receipt] = ()
    """With `Grouping.SWEEPS`, the first message of each of its episodes."""
    active: Sequence[Alert] = ()
    """For a `Stateful` destination, the latest alert of every open episode."""

    @property
    def mentions(self) -> list[str]:
        """The owners whose attention it should get. `Config.people` has the person behind each, if there is one."""
        if self.to_owner:
            return []
        owners = (alert.subject.owner for alert in self.alerts if alert.kind is not Kind.RESOLVED)
        return [owner for owner in dict.fromkeys(owners) if owner]


class Destination(Protocol):
    """Somewhere that alerts go. The protocols below are capabilities that one may add."""

    async def send(self, outgoing: Outgoing) -> Receipt:
        """Raises `Retryable`, `Misconfigured` or `Undeliverable`. After any other error it is tried again later."""


class Grouping(Enum):
    """Which alerts a destination gets as one message."""

    STORMS = auto()
    """Each has its own, but many of one kind become a list, the costliest first. This is the default."""
    SWEEPS = auto()
    """All that a sweep raised, of whatever kind."""
    NONE = auto()
    """Every alert singly and in order, even one that is outdated."""
    STATE = auto()
    """All that is waiting, at once. This is for a `Stateful` destination."""


@runtime_checkable
class Grouped(Protocol):
    """A destination that is not a chat."""

    grouping: Grouping


@runtime_checkable
class Stateful(Protocol):
    """A destination that holds what is open, and forgets it unless it is told again."""

    async def refresh(self, active: Sequence[Alert]) -> None:
        """Takes the latest alert of every open episode, once a minute. It fails as `send` does."""


def grouping_of(destination: Destination) -> Grouping:
    if isinstance(destination, Stateful):
        return Grouping.STATE
    return destination.grouping if isinstance(destination, Grouped) else Grouping.STORMS


@runtime_checkable
class Routed(Protocol):
    """A destination with several channels, which limits how fast each may be written to."""

    def address(self, routing: Mapping[str, int | str]) -> Address:
        """Returns where the operators' copy of a message goes now, given the keys that its rule had."""

    async def ready(self, channel: Channel) -> None:
        """Returns when a channel can take a message. What piles up until then can go as one."""


@runtime_checkable
class Editable(Protocol):
    """A destination that can change a message which it has sent."""

    async def edit(self, receipt: Receipt, outgoing: Outgoing) -> bool:
        """Returns false if that message can no longer be edited."""


@runtime_checkable
class Interactive(Protocol):
    """A destination with work of its own, such as listening for commands."""

    def loops(self) -> Sequence[Callable[[], Awaitable[None]]]:
        """Returns what the daemon is to keep running for it."""
