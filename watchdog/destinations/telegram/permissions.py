"""Who is heard where, and whose workloads they may see and snooze."""

from watchdog.config.load import Config
from watchdog.destinations.telegram.chats import Chats
from watchdog.destinations.telegram.settings import TelegramTable, configured_topics
from watchdog.destinations.telegram.updates import ChatMessage, Party
from watchdog.model.delivery import Channel
from watchdog.store.scope import Scope


class Permissions:
    """Commands and buttons both ask this, so that they cannot differ."""

    def __init__(self, table: TelegramTable, config: Config, chats: Chats) -> None:
        self.configured = list(configured_topics(table, config))
        self._chats = chats
        self._allowed = {str(user).lower() for user in table.allowed_users}
        self._has_people = bool(config.people)
        self._persons = {person.telegram: person for person in config.people if person.telegram}

    def names_of(self, chat: int) -> list[Channel]:
        """Returns how the config gives a chat, which is empty for one that it lacks."""
        return [each for each in self.configured if self._chats.number(each) == chat]

    def scope(self, chat: Party, sender: Party | None) -> Scope | None:
        """Returns the workloads that someone may act on from a chat, or `None` if they are not heard there."""
        is_allowed = bool(sender and self._allowed & {str(sender.id), f"@{sender.username.lower()}"})
        if not self._has_people:
            return Scope() if self.names_of(chat.id) and (is_allowed or not self._allowed) else None
        # In any other group, the answer would be read by people whom the config does not know.
        if not sender or not (chat.id == sender.id or self.names_of(chat.id)):
            return None
        person = self._persons.get(sender.id)
        if is_allowed or (person and person.admin):
            return Scope()
        return Scope(person.owners) if person else None

    def greeting(self, message: ChatMessage) -> list[str]:
        """Returns what someone is told of themselves. It has nothing of the fleet, and so is safe for anyone."""
        if message.sender_chat or not message.sender:
            return ["I cannot tell who you are while you write anonymously. Write to me directly."]
        user = message.sender.id
        if (person := self._persons.get(user)) and person.owners:
            return [
                f"Your Telegram id is {user}.",
                f"The alerts of {', '.join(person.owners)} come to your own chat with me.",
            ]
        return [
            f"Your Telegram id is {user}.",
            "To get the alerts for your own GPUs, give that and your user name on the cluster or cloud "
            "to whoever runs this bot. They add:",
            "[[person]]",
            'owners = ["YOUR USER NAME"]',
            f"telegram = {user}",
        ]
