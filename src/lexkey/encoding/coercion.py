"""What the wire format accepts as an integer, a float, a boolean or bytes."""

import sys
from numbers import Rational, Real
from operator import index
from typing import Any, TypeAlias

from lexkey.errors import EncodeError, brief, described

BytesLike: TypeAlias = bytes | bytearray | memoryview


def _is_bool(value: object) -> bool:
    # Nobody can hold a NumPy scalar before NumPy is imported, so we need not import it.
    return isinstance(value, (bool, getattr(sys.modules.get("numpy"), "bool_", bool)))


def as_bool(value: object) -> bool:
    """A Python or NumPy boolean. The integers 0 and 1 are not booleans."""
    if not _is_bool(value):
        raise EncodeError(f"expected a bool, got {described(value)}")
    return bool(value)


def as_int(value: Any, expected: str) -> int:
    """A Python or NumPy integer. A boolean is not one, nor is a whole float."""
    if not _is_bool(value):
        try:
            return index(value)
        except TypeError:
            pass
    raise EncodeError(f"expected {expected}, got {described(value)}")


def as_float(value: Any, expected: str) -> float:
    """A Python or NumPy float or integer, provided that a 64-bit float holds it exactly."""
    is_float = isinstance(value, Real) and not isinstance(value, Rational)
    number: Any = value if is_float else as_int(value, expected)
    try:
        converted = float(number)
    except OverflowError:
        pass
    else:
        # NaN is left for the caller, which must check plain floats for it anyway.
        if converted == number or converted != converted:
            return converted
    raise EncodeError(f"expected {expected}, got {brief(value)}, which no float holds exactly")


def as_bytes(value: object, role: str = "") -> bytes:
    """Plain bytes. `role` says in the error what they were wanted for."""
    if type(value) is bytes:
        return value
    # Not any buffer: NumPy numbers are buffers too, in the machine's byte order.
    if isinstance(value, (bytes, bytearray, memoryview)):
        return memoryview(value).tobytes()
    raise EncodeError(f"expected bytes{role}, got {described(value)}")
