"""`dataclasses.replace`, at a tenth of its cost. The policy copies its state for every sample."""

from typing import TYPE_CHECKING

__all__ = ["replace"]

if TYPE_CHECKING:
    from dataclasses import replace
else:
    _new, _set = object.__new__, object.__setattr__

    def replace(value, /, **changes):
        """Skips `__init__`, so the type checker alone holds the names to the class's fields."""
        copy = _new(type(value))
        _set(copy, "__dict__", value.__dict__ | changes)
        return copy
