"""The ways that people write numbers and truth values, and the type that holds a column of them."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import NamedTuple

from lexkey.cli.values.form import NUMBER

_SPECIAL = re.compile(r"[+-]?(inf|infinity|s?nan\d*)|nan:[0-9a-f]{16}", re.ASCII | re.IGNORECASE)
_GROUP_MARKS = " '\N{RIGHT SINGLE QUOTATION MARK}"
_DIGITS_OF_A_FLOAT = 15
_NOT_FRACTIONS = {"integer", "over 53 bits", "over 64 bits"}

is_number = re.compile(NUMBER, re.ASCII).fullmatch
is_code = re.compile(r"[+-]?0\d|\+\d[\d ]{6}|\d{1,3}(\.\d{3}){3}$").match
"""Whether digits are a code such as 007, a phone number or an IP address, and so no quantity."""
find_currency = re.compile("[$¢-¥₠-₿]").search
_is_accounted = re.compile(r"\((.*)\)|(.*)-").fullmatch


class Spelling(NamedTuple):
    kind: str
    """One of "number", "bool" and "time"."""
    option: str
    """The option that chooses it."""
    read: Callable[[str], str | None]
    """A cell in standard spelling, that of JSON Lines. None if it does not have this spelling."""
    common: tuple[tuple[str, str], ...] = ()
    """A shortcut: pairs of a trait and a pattern that matches most cells of it, and no others.

    A trait is what a cell needs of its column's type, such as "fraction" or "aware".
    """
    doubt: str = ""
    """Why a cell is refused if no other spelling reads it, as in "has no century"."""


def is_amount(text: str) -> bool:
    """Whether a number has a currency sign, or is negative as accountants write it."""
    return bool(find_currency(text) or _is_accounted(text))


def _with_mark(mark: str, other_mark: str) -> Spelling:
    whole = rf"\d*|[1-9]\d{{0,2}}(?P<group>[{other_mark}{_GROUP_MARKS}])\d{{3}}((?P=group)\d{{3}})*"
    pattern = rf"[+-]?(?=[{mark}]?\d)({whole})([{mark}]\d*)?([eE][+-]?\d{{1,4}})?"
    matches = re.compile(pattern, re.ASCII).fullmatch

    def read(text: str) -> str | None:
        # NFKC also makes 10² into 102, so it is used only for full-width digits and odd spaces.
        if not text.isascii() and all(c.isdecimal() or not c.isnumeric() for c in text):
            text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        if sign := find_currency(text):
            text = text.replace(sign[0], "", 1).strip()
        if negative := _is_accounted(text):
            text = f"-{negative[1] or negative[2] or ''}"
        if not (found := matches(text)):
            return text if _SPECIAL.fullmatch(text) else None
        return (text.replace(found["group"], "") if found["group"] else text).replace(mark, ".")

    integer, fraction = r"-?(0|[1-9]\d{0,14})", rf"-?(0|[1-9]\d{{0,6}})[{mark}]\d{{1,8}}"
    common = ("integer", integer), ("fraction", fraction)
    return Spelling("number", f"--decimal {mark}", read, common)


def _truths(true: str, false: str) -> Spelling:
    words = dict.fromkeys(true.split(), "true") | dict.fromkeys(false.split(), "false")
    return Spelling("bool", "", lambda text: words.get(text.lower()))


NUMBERS = {".": _with_mark(".", ","), ",": _with_mark(",", ".")}
"""By their decimal mark."""
JSON_NUMBER = Spelling("number", "", lambda t: t if is_number(t) or _SPECIAL.fullmatch(t) else None)
TRUTH = _truths("true", "false")
DECLARED_TRUTH = _truths("true t yes y 1", "false f no n 0")


def number_trait(text: str) -> str | None:
    """What a number in standard spelling asks of its column's type.

    None if it is out of a float's range, as a hash such as 12e4567 is.
    """
    if text.lstrip("+-").isdigit():
        if len(text) <= _DIGITS_OF_A_FLOAT:
            return "integer"
        if len(text) > len(str(-(2**63))) or not -(2**63) <= int(text) < 2**63:
            return "over 64 bits"
        return "integer" if float(text) == int(text) else "over 53 bits"
    if _SPECIAL.fullmatch(text):
        return "not finite"
    if repr(nearest := float(text)) == text:
        return "fraction"
    exact = Decimal(text)
    if math.isinf(nearest) or (exact and not nearest):
        return None
    # A float may have been printed with more digits than it needs.
    printed = repr(nearest), f"{nearest:.{len(exact.as_tuple().digits)}g}"
    return "fraction" if exact in map(Decimal, printed) else "long fraction"


def number_type(traits: Collection[str | None]) -> type | None:
    """The type that holds such numbers unchanged. None if they are better kept as text."""
    found = set(traits)
    if "code" in found or found <= {"not finite"}:
        return None
    if found <= _NOT_FRACTIONS:
        return None if "over 64 bits" in found else int
    return float if found <= {"integer", "fraction", "not finite"} else Decimal
