"""The bodies of the simplest parts, where the wire format's functions are not enough.

A body is a value's own bytes, before any escapes, None marker or inversion.
"""

import struct
from typing import Any
from uuid import UUID

from lexkey.encoding.scalars import INVERTED


class UnfitValue(Exception):
    """Says what a field expected in place of the value that it got."""


def read_signed(body: bytes) -> int:
    return int.from_bytes(body) - (1 << (8 * len(body) - 1))


def read_float(body: bytes) -> float:
    bits = bytes([body[0] ^ 0x80]) + body[1:] if body[0] & 0x80 else body.translate(INVERTED)
    value: float = struct.unpack(">f" if len(body) == 4 else ">d", bits)[0]
    if value != value:
        raise ValueError("it is NaN")
    return value


def read_bool(body: bytes) -> bool:
    if body[0] > 1:
        raise ValueError("it is neither 00 nor 01")
    return body[0] == 1


def write_uuid(value: Any) -> bytes:
    if not isinstance(value, UUID):
        raise UnfitValue("a UUID")
    return value.bytes


def read_uuid(body: bytes) -> UUID:
    return UUID(bytes=body)
