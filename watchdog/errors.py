"""Errors whose text is meant for a person: it names the cause and the fix."""

from watchdog.text import clean, scrub_lookalikes


class WatchdogError(Exception):
    """A failure at run time. Its text is one line, free of secrets and control characters."""

    def __init__(self, message: str) -> None:
        super().__init__(clean(message, 700))


class ConfigError(Exception):
    """Every mistake of a configuration, one per line."""

    def __init__(self, mistakes: list[str]) -> None:
        self.mistakes = [clean(scrub_lookalikes(mistake), 700) for mistake in mistakes]
        super().__init__("\n".join(self.mistakes))
