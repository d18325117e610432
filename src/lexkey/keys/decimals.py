"""The body of a Decimal's part: bytes in numeric order, none of which is `00`.

Zero is `80`. A positive number, d.ddd times ten to the e, is a byte that gives the sign and length
of e, and then half a byte for each digit: those of e, those of d.ddd, and an end mark. A negative
number is its magnitude with every bit inverted.

There is no Decimal arithmetic here, because the caller's context would round it.
"""

import re
from decimal import Decimal
from typing import Any

from lexkey.encoding.scalars import INVERTED
from lexkey.keys.bodies import UnfitValue

MAX_DIGITS = 1000
MAX_EXPONENT_DIGITS = 18

_ZERO = b"\x80"
_POSITIVE = 0xC0
_INTEGER_LIMIT = 10**MAX_DIGITS
_WRITTEN_OUT = 40
"""A whole number of up to this many digits reads back as `100`, and a longer one as `1E+50`."""

# The end mark is the half byte 1, below every digit, so that 1.2 sorts before 1.23.
_TO_HALVES = str.maketrans("0123456789", "23456789ab")
_FROM_HALVES = str.maketrans("23456789ab", "0123456789")
# The larger a negative exponent's digits are, the earlier it must sort.
_NINES_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_HALVES = re.compile("([2-9ab]+)11?")

_SIZE = (
    f"a Decimal of at most {MAX_DIGITS} significant digits, "
    f"whose exponent has at most {MAX_EXPONENT_DIGITS} digits"
)


def write_decimal(value: Any) -> bytes:
    if isinstance(value, int) and not isinstance(value, bool):
        if abs(value) >= _INTEGER_LIMIT:  # Converting a longer one takes quadratic time.
            raise UnfitValue(f"a Decimal, or an int of at most {MAX_DIGITS} digits")
        value = Decimal(value)
    if not isinstance(value, Decimal):
        raise UnfitValue("a Decimal or an int")
    if not value.is_finite():
        raise UnfitValue("a finite Decimal")
    if not value:
        return _ZERO
    significand, _, exponent = Decimal.__format__(value, "e").partition("e")
    digits = significand.lstrip("-").replace(".", "").rstrip("0")
    power = exponent[1:]
    if len(digits) > MAX_DIGITS or len(power) > MAX_EXPONENT_DIGITS:
        raise UnfitValue(_SIZE)
    if exponent[0] == "-":
        header, power = _POSITIVE - len(power), power.translate(_NINES_COMPLEMENT)
    else:
        header = _POSITIVE + len(power)
    halves = (power + digits).translate(_TO_HALVES)
    body = header.to_bytes() + bytes.fromhex(halves + ("1" if len(halves) % 2 else "11"))
    return body.translate(INVERTED) if significand[0] == "-" else body


def read_decimal(body: bytes) -> Decimal:
    """Accepts only what `write_decimal` writes, so that a number has one key."""
    if body == _ZERO:
        return Decimal(0)
    sign = "-" if body < _ZERO else ""
    if sign:
        body = body.translate(INVERTED)
    halves = _HALVES.fullmatch(body[1:].hex())
    if halves is None or not 1 <= (length := abs(body[0] - _POSITIVE)) <= MAX_EXPONENT_DIGITS:
        raise ValueError("it is not a decimal number")
    text = halves[1].translate(_FROM_HALVES)
    power, digits = text[:length], text[length:]
    if body[0] < _POSITIVE:
        power = "-" + power.translate(_NINES_COMPLEMENT)
    exponent = int(power)
    if not 1 <= len(digits) <= MAX_DIGITS or digits.strip("0") != digits or str(exponent) != power:
        raise ValueError("its digits are not those that a decimal number is written with")
    if exponent < _WRITTEN_OUT:
        digits = digits.ljust(exponent + 1, "0")
    return Decimal(f"{sign}{digits}E{exponent + 1 - len(digits)}")


def decimal_text(value: Decimal) -> bytes:
    """What `str` gives under the default context, whose exponent letter is a capital."""
    return str(value).replace("e", "E").encode()
