"""One value to one part of a key, and back. The compiled kernels follow this reference."""

from enum import Enum
from typing import Any

from lexkey.encoding.scalars import INVERTED
from lexkey.errors import EncodeError, brief, described
from lexkey.keys.annotations import KIND_OF_MEMBERS, Enumeration, value_of
from lexkey.keys.bodies import UnfitValue
from lexkey.keys.field import Field
from lexkey.keys.foreign_scalars import to_builtin
from lexkey.keys.kinds import KINDS, PLAIN_KINDS, Framing

_BUILTIN = frozenset(PLAIN_KINDS)


def _plain(field: Field, value: Any, declared: Enumeration | None) -> Any:
    if not isinstance(value, Enum):
        return to_builtin(value)
    if field.members or declared:
        return value_of(value)
    # An enum may have been widened to str or int, and a program may still pass its members.
    # A member that is itself a str or an int is written as that, like any other subclass.
    if KIND_OF_MEMBERS.get(type(value._value_)) == field.kind and not isinstance(value, str | int):
        return value._value_
    return value


def _check_member(field: Field, body: bytes, given: Any, declared: Enumeration | None) -> None:
    value = field.traits.read(body)
    if declared:
        member = declared.find(value)
        of_two_enums = isinstance(given, Enum) and isinstance(member, Enum)
        if member is None or (of_two_enums and type(given) is not type(member)):
            raise UnfitValue(f"a member of {declared.label}")
    if field.members and not field.lists(value):
        raise UnfitValue("one of those values")


def _write(field: Field, value: Any, declared: Enumeration | None, *, whole: bool) -> bytes:
    kind = KINDS[field.kind]
    try:
        body = kind.write(value if type(value) in _BUILTIN else _plain(field, value, declared))
        if whole and (field.members or declared):
            _check_member(field, body, value, declared)
        if field.escaped:
            body = body.replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")
        elif kind.framing is Framing.TEXT and 0 in body:
            raise UnfitValue("text without NUL (declare Escaped[str] to allow it)")
        elif field.length and (len(body) != field.length if whole else len(body) > field.length):
            raise UnfitValue(f"{'exactly' if whole else 'at most'} {field.length} bytes")
    except UnfitValue as wanted:
        problem = f"expected {wanted}, got {described(value)}"
    except EncodeError as error:
        problem = str(error)
    else:
        if field.descending and whole and kind.framing is not Framing.FIXED:
            body += b"\0"
        if field.one_zero and body == b"\x7f".ljust(len(body), b"\xff"):
            body = b"\x80".ljust(len(body), b"\0")
        if field.nullable:
            body = b"\1" + body
        return body.translate(INVERTED) if field.descending else body
    raise EncodeError(f"field {field.name!r} ({field.type_text}): {problem}", field=field.name)


def write_part(field: Field, value: Any, declared: Enumeration | None = None) -> bytes:
    """The bytes of `value` in `field`, or an `EncodeError` that names the field.

    An enum's member stands for its value, which `field` and `declared` must both have.
    """
    if value is None and field.nullable:
        return b"\xff" if field.descending else b"\0"
    return _write(field, value, declared, whole=True)


def write_part_prefix(field: Field, prefix: Any) -> bytes:
    """The bytes that begin the part of every value that starts with `prefix`, and no other."""
    if field.traits.annotation not in (str, bytes):
        raise EncodeError(
            f"starts_with needs a text or bytes field, and {field.name!r} is {field.type_text}",
            field=field.name,
        )
    return _write(field, prefix, None, whole=False)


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
