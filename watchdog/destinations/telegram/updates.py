"""The parts of Telegram's updates that the bot reads."""

from pydantic import BaseModel, Field

from watchdog.notify.destination import Address
from watchdog.text import clean


class Party(BaseModel):
    """A user or a chat."""

    id: int
    first_name: str = ""
    username: str = ""

    @property
    def called(self) -> str:
        return clean(self.first_name or self.username or str(self.id), 40)


class Quoted(BaseModel):
    """The message that another replies to."""

    message_id: int


class ChatMessage(BaseModel):
    """Something that was written in a chat."""

    message_id: int
    chat: Party
    sender: Party | None = Field(None, alias="from")
    sender_chat: Party | None = None
    """Set when someone writes anonymously, in a group's or channel's name. `sender` is then a placeholder."""
    date: int = 0
    text: str = ""
    message_thread_id: int | None = None
    is_topic_message: bool = False
    reply_to_message: Quoted | None = None
    migrate_to_chat_id: int | None = None

    @property
    def address(self) -> Address:
        """Where an answer goes."""
        return Address(self.chat.id, self.message_thread_id if self.is_topic_message else None)


class Press(BaseModel):
    """A press of a button under a message."""

    id: str
    sender: Party = Field(alias="from")
    message: ChatMessage | None = None
    data: str = ""
