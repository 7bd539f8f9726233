"""Finds the few of many rules that can match a subject, without trying each."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

# All from the first bracket to the last counts as wild. That can only make a rule a candidate more often.
_WILD = re.compile(r"\[.*\]|[*?\[]", re.DOTALL)


class GlobIndex(Generic[K]):
    """Files each set of globs under one piece of literal text that it needs: the piece that fewest others need."""

    def __init__(self, sets: Sequence[Mapping[K, str]]) -> None:
        needs = [
            [(key, piece) for key, glob in globs.items() for piece in _WILD.split(glob) if piece]
            for globs in sets
        ]
        users = Counter(need for each in needs for need in each)
        self._always = [number for number, each in enumerate(needs) if not each]
        self._filed: dict[K, dict[str, list[int]]] = defaultdict(dict)
        self._lengths: dict[K, set[int]] = defaultdict(set)
        """Of the pieces that can stand anywhere in a value. A glob with nothing wild needs the whole of it."""
        for number, each in enumerate(needs):
            if each:
                key, piece = min(each, key=lambda need: (users[need], -len(need[1])))
                self._filed[key].setdefault(piece, []).append(number)
                if piece != sets[number][key]:
                    self._lengths[key].add(len(piece))

    def candidates(self, values: Mapping[K, str]) -> list[int]:
        """Returns the positions of the sets that can match these values, in order. No other set can."""
        found = list(self._always)
        for key in self._filed.keys() & values.keys():
            value, filed, lengths = values[key], self._filed[key], self._lengths.get(key, ())
            pieces = [value[at : at + n] for n in lengths for at in range(len(value) - n + 1)]
            for piece in filed.keys() & [value, *pieces]:
                found += filed[piece]
        return sorted(found)
