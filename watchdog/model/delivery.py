"""One alert on its way to one destination."""

from dataclasses import dataclass, field
from typing import Literal

from watchdog.model.alert import Alert

Channel = int | str
"""A place within a destination, such as a chat. One that fails holds up no other."""
DeliveryStatus = Literal["pending", "sent", "dropped", "superseded"]


@dataclass(frozen=True)
class Receipt:
    """Where a message arrived, so that later ones can reply to it or edit it."""

    channel: Channel
    message_id: int | str | None = None


@dataclass(frozen=True)
class Recipient:
    """Whom one copy of an alert is for."""

    channel: Channel = ""
    """Empty for the operators' usual channel, which the destination picks when it sends."""
    owner: str | None = None
    """The workload's owner, if this is their own channel."""


@dataclass
class Progress:
    """How far a delivery has got."""

    routing: dict[str, int | str] = field(default_factory=dict)
    """The keys of the rule that said where it goes."""
    recipient: Recipient = Recipient()
    status: DeliveryStatus = "pending"
    settled: float | None = None
    """When it stopped being pending."""
    error: str | None = None
    held_up: bool = False
    """It has waited through a failure of its channel."""
    replaces_loud: bool = False
    """A loud alert was left unsent because this one says more."""
    receipt: Receipt | None = None
    sent_with: int = 0
    """How many other alerts were in the same message."""
    muted: bool = False
    """Quiet hours kept it from ringing, and no summary has told of it yet."""
    notes: tuple[str, ...] = ()
    """What was added to the message after it was sent, such as who answered it."""


@dataclass
class Delivery:
    """A row of the outbox. Each alert has one for each destination, and there for each recipient."""

    alert_id: int
    destination: str
    alert: Alert
    progress: Progress
    may_be_known: bool = field(default=False, compare=False)
    """Its episode may have been told to its channel, with no receipt to show for it. This is not stored."""

    @property
    def key(self) -> tuple[int, Channel]:
        """Tells it from the others of its destination."""
        return self.alert_id, self.progress.recipient.channel
