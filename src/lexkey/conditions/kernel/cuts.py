"""`KeyCuts`: a set of values, as places among the bytes of keys."""

from lexkey.conditions.value_sets import AFTER, BEFORE, ValueSet
from lexkey.errors import EncodeError
from lexkey.keys.field import Field
from lexkey.keys.kernel import Packer

_BEYOND = None
"""A cut above every key."""


class KeyCuts:
    """Gives the places, in stored order, where a key field's values turn from failing to passing.

    Cuts are compared with the rest of a key from the field's part on. A key passes if an odd
    number of them are at or below that.
    """

    def __init__(self, field: Field) -> None:
        field = field.plain
        self.part = Packer([field], b"").pack_leading
        """Gives the part of a value, which comes in a 1-tuple."""
        self._is_float, self._length = field.is_float, field.length
        self._descending, self._nullable = field.descending, field.nullable
        self._kind = field.traits
        self._above = b"\0" if field.takes_the_rest else b"\1"
        # These enclose the values other than None, which sorts before them unless it is descending.
        self._bottom: bytes | None = b"\1" if field.nullable else b""
        self._top: bytes | None = _BEYOND
        if field.descending:
            self._bottom, self._top = b"\xff" if field.nullable else _BEYOND, b""

    def of(self, passing: ValueSet) -> list[bytes]:
        cuts = [self._bottom] if passing.lowest else []
        for value, side in passing.edges:
            if self._is_float and value == 0:  # A key tells the zeros apart; a condition does not.
                value = -0.0 if side == BEFORE else 0.0
            elif self._length:
                value = value.ljust(self._length, b"\0")  # It may be the edge of a prefix.
            try:
                part = self.part((value,))
            except EncodeError:  # The value is further from zero than a key can hold.
                zero = self._kind.from_cell(0) if self._kind.cell_type else 0
                cuts.append(self._top if value > zero else self._bottom)
            else:
                cuts.append(part + self._above if (side == AFTER) != self._descending else part)
        if len(cuts) % 2:
            cuts.append(self._top)
        if passing.null and self._nullable:
            cuts[:0] = [_BEYOND if self._descending else b"", self._bottom]
        if self._descending:
            cuts.reverse()
        distinct: list[bytes] = []
        for cut in cuts:
            if distinct and distinct[-1] == cut:
                distinct.pop()
            elif cut is not _BEYOND:
                distinct.append(cut)
        return distinct
