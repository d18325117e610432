"""One part of a key to one value. This is the reference that the compiled unpacker follows."""

from typing import Any

from lexkey.encoding.scalars import INVERTED
from lexkey.errors import brief
from lexkey.keys.enumeration import Enumeration
from lexkey.keys.field import Field
from lexkey.keys.kinds import KINDS


def _unescape(body: bytes) -> bytes:
    plain = body.replace(b"\1\1", b"\0")
    if plain.count(1) != plain.count(b"\1\2"):
        raise ValueError("it has a bad escape")
    return plain.replace(b"\1\2", b"\1")


def find_part(field: Field, key: bytes, start: int) -> tuple[slice | None, int]:
    """Where the body of the part at `start` lies (None for a null), and where the part ends.

    Raises `ValueError` with the reason if the part is cut short or its None marker is wrong.
    """
    inversion = 0xFF if field.descending else 0
    if field.nullable:
        if start >= len(key):
            raise ValueError("it is cut short")
        marker = key[start] ^ inversion
        start += 1
        if marker == 0:
            return None, start
        if marker != 1:
            raise ValueError("its None marker is wrong")
    if field.width:
        end = start + field.width
        if end > len(key):
            raise ValueError("it is cut short")
        return slice(start, end), end
    end = -1 if field.takes_the_rest else key.find(inversion, start)
    if field.descending:
        if end < 0:
            raise ValueError("it is cut short")
        return slice(start, end), end + 1
    end = len(key) if end < 0 else end
    return slice(start, end), end


def read_body(field: Field, body: bytes, declared: Enumeration | None = None) -> Any:
    """The value of a body that `find_part` located, or `ValueError` with the reason."""
    if field.descending:
        body = body.translate(INVERTED)
    value = KINDS[field.kind].read(_unescape(body) if field.escaped else body)
    if field.members and not field.lists(value):
        raise ValueError(f"it is {brief(value)}")
    if declared is None:
        return value
    member = declared.find(value)
    if member is None:
        raise ValueError(f"it is {brief(value)}, which this program's {declared.label} lacks")
    return member
