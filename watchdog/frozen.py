"""`dataclasses.replace`, at a tenth of its cost where a class has no slots. Every sample causes several copies."""

import dataclasses
from typing import TYPE_CHECKING

__all__ = ["replace"]

if TYPE_CHECKING:
    from dataclasses import replace
else:
    _new, _set = object.__new__, object.__setattr__

    def replace(value, /, **changes):
        """Returns a copy of a dataclass with some fields changed. It need not call `__init__`."""
        try:
            fields = value.__dict__ | changes
        except AttributeError:  # It has slots.
            return dataclasses.replace(value, **changes)
        if len(fields) != len(value.__dict__):
            unknown = ", ".join(changes.keys() - value.__dict__.keys())
            raise TypeError(f"{type(value).__name__} has no field {unknown}")
        copy = _new(type(value))
        _set(copy, "__dict__", fields)
        return copy
