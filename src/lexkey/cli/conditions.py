"""`--where "FIELD OP VALUE"`. The text is split and read by the field's type, never evaluated."""

import operator
import re
from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from typing import Any

from lexkey import FieldInfo, col
from lexkey.cli.arguments import names_of
from lexkey.cli.cells import times
from lexkey.cli.failure import Failure
from lexkey.cli.values.form import Misfit, sketch
from lexkey.cli.values.nature import TIME_KINDS, item_type, nature_of
from lexkey.cli.values.parsing import parse_json
from lexkey.cli.values.words import read_word

_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda field, values: field.is_in(values),
    "starts_with": lambda field, prefix: field.starts_with(prefix),
    "contains": lambda field, item: field.contains(item),
}
_ORDERINGS = "<", "<=", ">", ">="
_OPERATOR = r"(?:\s*([=!<>~]+)|\s+(in|starts_with|contains)\b)"
_OPERATORS = "=, !=, <, <=, >, >=, in, starts_with or contains"
_QUOTED = r""""[^"]*"|'[^']*'"""
_ITEM = rf"""\s*({_QUOTED}|[^,"'][^,]*?)\s*(?:,|$)"""


def _value(annotation: Any, word: str, zone: tzinfo | None) -> Any:
    nature = nature_of(annotation)
    is_quoted = re.fullmatch(_QUOTED, word) is not None
    word = word[1:-1] if is_quoted else word
    if not is_quoted and word.lower() == "null" and nature.nullable:
        return None
    if nature.kind == "text" or (is_quoted and str in nature.form.holds):
        return word
    if nature.kind in TIME_KINDS and (standard := times.ISO.read(word)):
        is_day = times.trait_of(standard) == "day"
        word = times.fitter(nature.kind, zone or (UTC if is_day else None))(standard)
    return read_word(nature.form, word)


def _items(text: str) -> list[str]:
    if text[0] + text[-1] in ("()", "[]"):
        text = text[1:-1].strip()
    if not re.fullmatch(f"(?>{_ITEM})*", text):
        raise Misfit(f"expected values between commas, got {sketch(text)}")
    return re.findall(_ITEM, text)


class Conditions:
    """Reads conditions on these fields. `zone` is that of the times that name none."""

    def __init__(self, fields: Sequence[FieldInfo], zone: tzinfo | None, json_args: bool) -> None:
        self._fields = {field.name: field for field in fields}
        self._zone, self._json_args = zone, json_args
        # A name may hold spaces or an operator, so the longest that is known comes first.
        names = "|".join(map(re.escape, sorted(self._fields, key=len, reverse=True)))
        self._split = re.compile(rf"\s*({names}){_OPERATOR}\s*(.*?)\s*", re.DOTALL).fullmatch
        self._joined = re.compile(rf"(\s(?i:and|or)\s|[&|])[\s(]*({names}){_OPERATOR}").search

    def _read(self, annotation: Any, test: str, text: str) -> Any:
        if test == "contains" and (annotation := item_type(annotation)) is None:
            raise Misfit("contains needs a list, a set or a tuple; for text there is starts_with")
        if self._json_args:
            form, plain = nature_of(annotation).form, parse_json(text)
            if test == "in" and type(plain) is not list:
                raise Misfit(f"expected an array, got {sketch(plain)}")
            return list(map(form.read, plain)) if test == "in" else form.read(plain)
        if self._joined(re.sub(_QUOTED, "", text)):
            raise Misfit("give each condition a --where of its own, or put the text in quotes")
        if test == "in":
            return [_value(annotation, word, self._zone) for word in _items(text)]
        return _value(annotation, text, self._zone)

    def parse(self, text: str) -> Any:
        """A condition for `Scan.where`. Raises `Failure`."""
        found = self._split(text)
        test = found and (found[2] or found[3])
        if not found or test not in _TESTS:
            raise Failure(
                f"--where {sketch(text)}: expected FIELD OP VALUE, where OP is {_OPERATORS}, "
                f"and FIELD is one of {names_of(list(self._fields.values()))}"
            )
        try:
            if not found[4]:
                raise Misfit(f'there is no value after {test}; write empty text as ""')
            value = self._read(self._fields[found[1]].type, test, found[4])
            if (test == "in" and None in value) or (value is None and test in _ORDERINGS):
                raise Misfit("null meets no comparison; test for it with = null or != null")
        except Misfit as misfit:
            raise Failure(f"--where: {misfit.inside(found[1]).explained()}") from None
        return _TESTS[test](col(found[1]), value)
