"""The arguments that select rows, which `scan`, `dump`, `aggregate` and `delete` share."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import click

from lexkey import Definition, FieldInfo, Scan, col
from lexkey.cli.arguments import (
    fields_option,
    flag,
    names_of,
    option,
    repeatable,
    together,
    value_options,
    values_of,
)
from lexkey.cli.failure import Failure
from lexkey.cli.values import times
from lexkey.cli.values.building import TIME_KINDS, item_type, nature_of
from lexkey.cli.values.form import Misfit, parse_json, read_word, sketch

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
    moment = times.moment_of(nature.kind, word, zone)
    return read_word(nature.form, word) if moment is None else moment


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


range_options = together(
    click.argument("partition", nargs=-1),
    repeatable(
        "--lower", "VALUE", "The least value of the next field. Repeat it to bound more fields."
    ),
    repeatable("--upper", "VALUE", "The greatest, likewise."),
    option(
        "--inclusive",
        ["both", "left", "right", "neither"],
        "Which bounds are themselves selected.",
        default="both",
        show_default=True,
    ),
    option("--starts-with", "PREFIX", "A prefix of the next text or bytes field."),
    option("--index", "INDEX", "Select by the fields of this index of a table."),
    flag("--reverse", "Start from the last row."),
    option("--limit", "N", "Stop after N rows.", type=click.IntRange(min=0)),
)
filter_options = together(
    repeatable(
        "--where",
        '"FIELD OP VALUE"',
        f"Only rows that meet this. OP is {_OPERATORS}. Repeat it for rows that meet them all.",
    ),
    option(
        "--latest",
        "FIELD",
        "Only the row with the greatest next field, for each value of the key up to FIELD.",
    ),
    value_options,
)
select_option = fields_option("--select", "Only these fields, in this order.")


def types_of(definition: Definition, names: Sequence[str] = ()) -> dict[str, Any]:
    """The annotations of these fields, or of them all. Raises `Failure` at an unknown name."""
    types = {field.name: field.type for field in definition.fields}
    for name in names:
        if name not in types:
            raise Failure(
                f"{definition.kind} {definition.name!r} has no field {name!r}; "
                f"it has {names_of(definition.fields)}"
            )
    return {name: types[name] for name in names or types}


def _check_placed(word: str, fields: Sequence[FieldInfo], test: str) -> None:
    """Refuse a time as the bound of `fields[0]`, if that is text and a field of times follows."""
    later = [field.name for field in fields[1:] if nature_of(field.type).kind in TIME_KINDS]
    texts = word, f"{word}-01", f"{word}/01", f"1 {word}"  # A month is a date without its day.
    is_time = times.time_of_day(word) or any(s.read(t) for s in times.spellings() for t in texts)
    if later and is_time and nature_of(fields[0].type).kind == "text":
        example = word if times.ISO.read(word) else "YYYY-MM-DD"
        raise Failure(
            f"{word} would be compared with the text field {fields[0].name!r}, not with "
            f'{later[0]!r}; to bound that, use --where "{later[0]} {test} {example}", '
            "and if it is meant as text, quote it with --json-args"
        )


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The values of `range_options`, `filter_options` and `select_option`."""

    partition: Sequence[str] = ()
    lower: Sequence[str] = ()
    upper: Sequence[str] = ()
    inclusive: str = "both"
    starts_with: str | None = None
    index: str | None = None
    reverse: bool = False
    limit: int | None = None
    where: Sequence[str] = ()
    latest: str | None = None
    zone: tzinfo | None = None
    json_args: bool = False
    select: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.starts_with is not None and (self.lower or self.upper):
            raise click.UsageError("--starts-with takes the place of --lower and --upper.")

    @property
    def is_everything(self) -> bool:
        others = self.latest, self.limit
        bounds = self.partition, any(self.lower), self.upper, self.starts_with, self.where
        return not any(bounds) and others == (None, None)

    def _bound(
        self, fields: Sequence[FieldInfo], words: Sequence[str], test: str
    ) -> tuple[Any, ...]:
        """The values of `--lower` or `--upper`, whose dates and times are read as in `--where`."""
        start = len(self.partition)
        if not self.json_args:
            for place, word in zip(range(start, len(fields)), words, strict=False):
                _check_placed(word.strip('"'), fields[place:], test)
        return values_of(fields, words, self.json_args, start, role="bound", zone=self.zone)

    def _range(self, source: Any, definition: Definition) -> Any:
        fields, index = definition.key, self.index
        if index is not None:
            indexes = {each.name: each.fields for each in definition.indexes}
            if index not in indexes:
                known = f"it has {', '.join(indexes)}" if indexes else "it has none"
                owner = f"{definition.kind} {definition.name!r}"
                raise Failure(f"{owner} has no index called {index!r}; {known}")
            source, fields = source.index(index), indexes[index]
        words = () if self.starts_with is None else [self.starts_with]
        prefix = values_of(fields, words, self.json_args, len(self.partition))
        if prefix == (None,):
            raise Failure("--starts-with takes text or bytes, got null")
        # A scan refuses to delete by a bound that is given as None, so only real ones are passed.
        bounds = {"starts_with": prefix[0]} if prefix else {}
        for name, given, test in ("lower", self.lower, ">="), ("upper", self.upper, "<="):
            if given:
                bounds[name] = self._bound(fields, given, test)
        partition = values_of(fields, self.partition, self.json_args)
        return source.scan(
            partition, inclusive=self.inclusive, reverse=self.reverse, limit=self.limit, **bounds
        )

    def scan(self, handle: Any, definition: Definition) -> Scan[Any, Any]:
        rows: Scan[Any, Any] = self._range(handle, definition)
        if self.where:
            conditions = Conditions(definition.fields, self.zone, self.json_args)
            rows = rows.where(*map(conditions.parse, self.where))
        if self.latest is not None:
            rows = rows.latest(per=self.latest)
        return rows.select(*types_of(definition, self.select)) if self.select else rows
