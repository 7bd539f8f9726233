"""Errors whose text is meant for a person: it names the cause and the fix."""

from watchdog.text import clean


class WatchdogError(Exception):
    """A failure at run time. Its text is one line, free of secrets and control characters."""

    def __init__(self, message: str) -> None:
        super().__init__(clean(message, 700))


class ConfigError(Exception):
    """Every fault of a configuration, one per line."""

    def __init__(self, faults: list[str]) -> None:
        self.faults = [clean(fault, 700) for fault in faults]
        super().__init__("\n".join(self.faults))
