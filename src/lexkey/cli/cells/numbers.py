"""Numbers with a decimal point or a decimal comma, and with or without groups of thousands."""

import math
import re
from decimal import Decimal

from lexkey.cli.cells.spelling import Spelling

_SPECIAL = re.compile(r"[+-]?(inf|infinity|s?nan\d*)|nan:[0-9a-f]{16}", re.ASCII | re.IGNORECASE)
_MINUS = "\N{MINUS SIGN}"
_GROUP_MARKS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_DIGITS_OF_A_FLOAT = 15

is_identifier = re.compile(r"[+-]?0\d|\+\d[\d ]{6}|\d{1,3}(\.\d{3}){3}$").match
"""Whether digits are a code such as 007, a phone number or an IP address, and so no quantity."""


def _spelling(mark: str, other_mark: str) -> Spelling:
    whole = rf"\d*|[1-9]\d{{0,2}}(?P<group>[{other_mark}{_GROUP_MARKS}])\d{{3}}((?P=group)\d{{3}})*"
    pattern = rf"[+{_MINUS}-]?(?=[{mark}]?\d)({whole})([{mark}]\d*)?([eE][+-]?\d{{1,4}})?"
    matches = re.compile(pattern, re.ASCII).fullmatch

    def read(text: str) -> str | None:
        if not (found := matches(text)):
            return text if _SPECIAL.fullmatch(text) else None
        if found["group"]:
            text = text.replace(found["group"], "")
        return text.replace(mark, ".").replace(_MINUS, "-")

    integer, fraction = r"-?(0|[1-9]\d{0,14})", rf"-?(0|[1-9]\d{{0,6}})[{mark}]\d{{1,8}}"
    return Spelling(mark, read, (("integer", integer), ("fraction", fraction)))


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
"""By their decimal mark."""


def _fits_a_float(text: str) -> bool:
    """Whether the digits are those of some float, however many of them were printed."""
    if repr(nearest := float(text)) == text:
        return True
    exact = Decimal(text)
    digits = len(exact.as_tuple().digits)
    printed = repr(nearest), f"{nearest:.{digits}g}"
    return math.isfinite(nearest) and exact in map(Decimal, printed)


def trait_of(text: str) -> str:
    """What a number in standard spelling asks of its column's type."""
    if text.lstrip("+-").isdigit():
        if len(text) <= _DIGITS_OF_A_FLOAT:
            return "integer"
        if len(text) > len(str(-(2**63))) or not -(2**63) <= int(text) < 2**63:
            return "over 64 bits"
        return "integer" if float(text) == int(text) else "over 53 bits"
    if _SPECIAL.fullmatch(text):
        return "not finite"
    is_short = len(text) <= _DIGITS_OF_A_FLOAT and "e" not in text and "E" not in text
    return "fraction" if is_short or _fits_a_float(text) else "long fraction"


def type_for(traits: set[str]) -> type | None:
    """The type that holds such numbers unchanged. None if they are better kept as text."""
    if not traits - {"not finite"}:
        return None
    if not traits & {"fraction", "long fraction", "not finite"}:
        return None if "over 64 bits" in traits else int
    return Decimal if traits & {"long fraction", "over 53 bits", "over 64 bits"} else float
