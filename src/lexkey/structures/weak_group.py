"""A set of weakly held objects that threads may change while another lists it."""

import weakref
from typing import Generic, TypeVar

_T = TypeVar("_T")


class WeakGroup(Generic[_T]):
    """Unlike `weakref.WeakSet`, each step is one atomic call on a built-in set."""

    __slots__ = ("_references",)

    def __init__(self) -> None:
        self._references: set[weakref.ref[_T]] = set()

    def add(self, member: _T) -> None:
        self._references.add(weakref.ref(member, self._references.discard))

    def discard(self, member: _T) -> None:
        self._references.discard(weakref.ref(member))

    def members(self) -> list[_T]:
        if not self._references:
            return []
        return [member for each in self._references.copy() if (member := each()) is not None]
