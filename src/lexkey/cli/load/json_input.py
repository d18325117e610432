"""JSON Lines and JSON arrays. JSON tells numbers from text, so its values are read exactly."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from lexkey import Definition
from lexkey.cli.cells import numbers, times
from lexkey.cli.cells.column import Column, Conventions
from lexkey.cli.failure import Failure
from lexkey.cli.load.json_values import read_values
from lexkey.cli.load.options import MOST_COLUMNS, UNKNOWN_ADVICE, Options, check_named, fallbacks
from lexkey.cli.load.sources import Input, Lines, Source
from lexkey.cli.load.text import TextFile
from lexkey.cli.terminal import tell
from lexkey.cli.values.building import TIME_KINDS, nature_of
from lexkey.cli.values.containers import UnknownField
from lexkey.cli.values.form import Misfit, sketch
from lexkey.cli.values.rows import Rows

_NOT_FINITE = {"NaN", "-NaN", "Infinity", "-Infinity"}
_list: Any = list


class _Survey:
    """The narrowest type for the values of one field, or for the items of its arrays."""

    def __init__(self, texts: Column | None = None) -> None:
        self._texts = texts
        self._kinds: set[str] = set()
        self._traits: set[str] = set()
        self._items: _Survey | None = None
        self._has_nulls = False

    def see(self, plain: Any, line: int) -> None:
        if plain is None:
            self._has_nulls = True
        elif type(plain) in (int, Decimal):
            self._kinds.add("number")
            self._traits.add(numbers.trait_of(str(plain)))
        elif type(plain) is str:
            self._kinds.add("not finite" if plain in _NOT_FINITE else "str")
            if self._texts:
                self._texts.survey([plain], [line])
        elif type(plain) is list and self._texts:
            self._kinds.add("list")
            self._items = self._items or _Survey()
            for item in plain:
                self._items.see(item, line)
        else:
            self._kinds.add("bool" if type(plain) is bool else "any")

    def annotation(self) -> Any:
        if self._kinds <= {"str", "not finite"}:
            if self._texts is None:
                return str
            self._texts.settle()
            if self._texts.remark:
                tell(self._texts.remark)
            return self._texts.annotation
        if self._kinds <= {"number", "not finite"}:
            return numbers.type_for(self._traits | self._kinds - {"number"}) or Decimal
        if self._items and self._kinds == {"list"}:
            item = self._items.annotation()
            return _list[item | None if self._items._has_nulls and item is not Any else item]
        if self._texts and self._kinds - {"not finite"} == {"number", "str"}:
            tell(
                f"Field {self._texts.field!r} has both numbers and text, so it takes any value. "
                "If the text stands for no value, name it with --null."
            )
        return bool if self._kinds == {"bool"} else Any


def _time_rewriter(kind: str, conventions: Conventions) -> Callable[[str], str | None]:
    spellings = times.spellings(conventions.date_format, only_iso=True)
    fit = times.fitter(kind, conventions.zone)

    def rewrite(text: str) -> str | None:
        if conventions.means_none(text.strip()):
            return None
        standard = next(filter(None, (each.read(text.strip()) for each in spellings)), None)
        return fit(standard) if standard else text

    return rewrite


class JsonInput(Input):
    def __init__(self, file: TextFile, options: Options) -> None:
        self._file, self._options = file, options
        self._is_inferred = False

    def _objects(self, values: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
        renames, nulls = self._options.renames, self._options.conventions.nulls
        for line, plain in values:
            if type(plain) is not dict:
                raise Failure(f"line {line}: expected an object, got {sketch(plain)}")
            if renames:
                names = [renames.get(name, name) for name in plain]
                if len(set(names)) < len(names):
                    name = max(names, key=names.count)
                    raise Failure(f"line {line}: field {name!r}: after --rename it appears twice")
                plain = dict(zip(names, plain.values(), strict=True))
            for name, value in plain.items() if nulls else ():
                if type(value) in (str, int, Decimal) and str(value) in nulls:
                    plain[name] = None
            yield line, plain

    def infer(self, key: Sequence[str], types: Mapping[str, Any]) -> dict[str, Any]:
        self._file.keep()
        self._is_inferred = True
        surveys: dict[str, _Survey] = {}
        with self._file.reading("Checking the file", "\n") as text:
            for line, plain in self._objects(read_values(self._file, text)):
                for name, value in plain.items():
                    if name not in surveys:
                        if len(surveys) == MOST_COLUMNS:
                            raise Failure(f"line {line}: the rows have too many different fields")
                        texts = Column(name, None, self._options.conventions, is_json=True)
                        surveys[name] = _Survey(texts)
                    surveys[name].see(value, line)
        if not surveys:
            raise Failure("the file has no rows to infer a table from")
        named = {"--key": key, "--type": types, "--rename": self._options.renames.values()}
        check_named(named, surveys)
        return {name: types.get(name) or survey.annotation() for name, survey in surveys.items()}

    def _items(
        self, objects: Iterator[tuple[int, dict[str, Any]]], definition: Definition
    ) -> Iterator[tuple[int, Any]]:
        rows, conventions = Rows(definition, fallbacks(definition)), self._options.conventions
        kinds = {field.name: nature_of(field.type).kind for field in definition.fields}
        rewriters = {}
        if self._is_inferred or conventions.date_format or conventions.zone:
            timed = {name: kind for name, kind in kinds.items() if kind in TIME_KINDS}
            rewriters = {name: _time_rewriter(kind, conventions) for name, kind in timed.items()}
        for line, plain in objects:
            try:
                if self._options.ignore_extra:
                    plain = {name: value for name, value in plain.items() if name in kinds}
                for name, rewrite in rewriters.items():
                    if type(text := plain.get(name)) is str:
                        try:
                            plain[name] = rewrite(text)
                        except Misfit as misfit:
                            raise misfit.inside(name) from None
                yield line, rows.read(plain)
            except Misfit as misfit:
                is_extra = isinstance(misfit, UnknownField) and len(misfit.path) == 1
                advice = f"; {UNKNOWN_ADVICE}" * is_extra
                raise Failure(f"line {line}: {misfit.explained()}{advice}") from None

    @contextmanager
    def source(self, definition: Definition) -> Iterator[Source]:
        with self._file.reading(f"Loading {definition.name}", "\n") as text:
            objects = self._objects(read_values(self._file, text))
            yield Lines(definition, self._items(objects, definition))
