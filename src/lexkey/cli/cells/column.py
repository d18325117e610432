"""A column of cells, in two passes: the first finds its spelling and type, the second reads it."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any

from lexkey.cli.cells import numbers, times
from lexkey.cli.cells.spelling import Candidates, Cell, Locate, Spelling
from lexkey.cli.values.building import TIME_KINDS, Nature, nature_of
from lexkey.cli.values.form import Misfit, read_word, sketch

_NO_VALUE = {"", "na", "n/a", "#n/a", "null", "none", "\\n"}
"""In small letters, what stands for None in a column that is not text."""
_TRUTHS = {"true": True, "false": False}
_DECLARED_TRUTHS = _TRUTHS | {
    word: truth
    for truth, words in ((True, "t yes y 1"), (False, "f no n 0"))
    for word in words.split()
}
_REMEMBERED_CELLS = 4096
_FEW_MISFITS = 3


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What the user has said about a file's cells."""

    nulls: Collection[str] = ()
    decimal: str | None = None
    date_format: str | None = None
    zone: tzinfo | None = None

    def means_none(self, text: str) -> bool:
        """Whether a cell without outer spaces stands for None, in a column that is not text."""
        return text.lower() in _NO_VALUE or text in self.nulls


class _Remembering(dict[str, Any]):
    """Most columns repeat a few values, and looking one up is far faster than reading it."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        self._read = read

    def __missing__(self, cell: str) -> Any:
        if len(self) >= _REMEMBERED_CELLS:
            self.clear()
        value = self[cell] = self._read(cell)
        return value


class Column:
    """`survey` all of its cells, `settle` it, and then `read` them.

    An `annotation` of None is inferred. In JSON, numbers and truth values have a spelling of
    their own, so `is_json` looks at text only for times.
    """

    def __init__(
        self, field: str, annotation: Any, conventions: Conventions, *, is_json: bool = False
    ) -> None:
        self.field, self.annotation = field, annotation
        self._conventions, self._is_null = conventions, conventions.means_none
        kind = None if annotation is None else nature_of(annotation).kind
        self._may_be_bool = kind is None and not is_json
        self._numbers = self._times = None
        if kind == "number" or self._may_be_bool:
            marks = conventions.decimal or numbers.SPELLINGS
            self._numbers = Candidates([numbers.SPELLINGS[m] for m in marks], numbers.trait_of)
        if kind is None or kind in TIME_KINDS:
            spellings = times.spellings(conventions.date_format, only_iso=is_json)
            if kind == "nanos":
                spellings.append(times.NANOSECONDS)
            self._times = Candidates(spellings, times.trait_of)
        self._seen: set[str] = set()
        self._has_values = False
        self._spelling: Spelling | None = None
        self.remark: str | None = None
        """Why a column that is mostly numbers or times was taken for text."""

    def survey(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        def locate(text: str) -> Cell:
            return Cell(lines[cells.index(cell)], text)

        if len(self._seen) >= _REMEMBERED_CELLS:
            self._seen.clear()
        distinct: Iterable[str] = dict.fromkeys(cells)
        found = self._numbers or self._times
        # While two types are still possible, a cell that is no news for one may rule out the other.
        if found and found.fitting > _FEW_MISFITS and not (self._numbers and self._times):
            distinct = found.unfamiliar(distinct)
        for cell in distinct:
            if not (self._numbers or self._times or self._may_be_bool):
                return
            if cell not in self._seen:
                self._seen.add(cell)
                if not self._is_null(text := cell.strip()):
                    self._see(text, locate)

    def _see(self, text: str, locate: Locate) -> None:
        self._has_values = True
        self._may_be_bool = self._may_be_bool and text.lower() in _TRUTHS
        if self._numbers:
            if self.annotation is None and numbers.is_identifier(text):
                self._numbers = None
            else:
                self._numbers.see(text, locate)
                if self._numbers.misfits:
                    self._numbers = self._despite_misfits(self._numbers, "is no number", "")
        if self._times:
            self._times.see(text, locate)
            if self._times.misfits:
                advice = "give its spelling with --date-format, or "
                self._times = self._despite_misfits(self._times, "is no date or time", advice)

    def _despite_misfits(self, found: Candidates, problem: str, advice: str) -> Candidates | None:
        if self.annotation is not None:
            advice += "if it stands for no value, name it with --null"
            raise found.misfits[0].refusal(self.field, f"{problem}; {advice}")
        return found if len(found.misfits) <= _FEW_MISFITS else None

    @property
    def decimal_mark(self) -> str | None:
        """The mark of a column of numbers that can be read with no other."""
        found = self._numbers
        if found and len(found.left) == 1 and not (found.misfits or found.clash):
            return next(iter(found.left)).name
        return None

    def _one_spelling(self, found: Candidates, option: str) -> None:
        if found.clash:
            advice = f"a column has one spelling, so correct it, or choose one with {option}"
            if self.annotation is None:
                advice += f", or keep the text with --type {self.field}=str"
            raise found.clash.refusal(self.field, f"is spelled unlike the rows above; {advice}")

    def _settle_numbers(self, found: Candidates, usual: str, proven: Collection[str]) -> Any:
        self._one_spelling(found, "--decimal")
        spelling = next(iter(found.left))
        if found.doubt and found.is_in_doubt:
            # A cell such as 1,234 is settled by the other columns, unless they contradict the
            # separator. The separator alone vouches only for its own decimal mark.
            if usual in found.doubt.text and (usual in proven or not proven):
                spelling = numbers.SPELLINGS[usual]
            elif usual not in found.doubt.text and len(proven) == 1:
                spelling = numbers.SPELLINGS[next(iter(proven))]
            else:
                readings = " or ".join(str(each.read(found.doubt.text)) for each in found.left)
                advice = "give the decimal mark, as --decimal . or --decimal ,"
                raise found.doubt.refusal(self.field, f"could be {readings}; {advice}")
        self._spelling = spelling
        return numbers.type_for(set(found.left[spelling]))

    def _settle_times(self, found: Candidates) -> Any:
        self._one_spelling(found, "--date-format")
        if found.doubt and found.is_in_doubt:
            options = " or ".join(f"--date-format {each.name}" for each in found.left)
            problem = f"could have the day or the month first; say which with {options}"
            raise found.doubt.refusal(self.field, problem)
        self._spelling, examples = next(iter(found.left.items()))
        if self._spelling is times.SHORT_YEAR:
            problem = "has no century; give its spelling, as in --date-format %d/%m/%y"
            raise min(examples.values()).refusal(self.field, problem)
        return times.type_for(set(examples), self._conventions.zone)

    def _infer(self, usual: str, proven: Collection[str]) -> Any:
        if not self._has_values:
            return str
        if self._may_be_bool:
            return bool
        dates = self._times if self._times and not self._times.misfits else None
        # 20250131 is a number, unless the user's format says that it is a date.
        is_asked_for = dates and next(iter(dates.left)).name == self._conventions.date_format
        if self._numbers and not self._numbers.misfits and not is_asked_for:
            return self._settle_numbers(self._numbers, usual, proven) or str
        if dates:
            return self._settle_times(dates)
        for found, noun in ((self._numbers, "number"), (self._times, "date or time")):
            if found and found.fitting >= len(found.misfits):
                line, text = found.misfits[0]
                self.remark = (
                    f"Field {self.field!r} is text, since {sketch(text)} on line {line} is no "
                    f"{noun}. If that stands for no value, name it with --null."
                )
        return str

    def settle(self, usual_mark: str = ".", proven_marks: Collection[str] = ()) -> None:
        """Fix the spelling and the type, or raise `Failure` if the cells leave them unclear.

        `usual_mark` is the decimal mark that goes with the file's separator, and `proven_marks`
        holds the `decimal_mark` of its columns.
        """
        if self.annotation is None:
            self.annotation = self._infer(usual_mark, proven_marks)
        elif self._numbers:
            self._settle_numbers(self._numbers, usual_mark, proven_marks)
        elif self._times:
            self._settle_times(self._times)

    def _value_reader(self, nature: Nature) -> Callable[[str], Any]:
        form, spelling = nature.form, self._spelling
        if nature.kind == "bool":
            return lambda text: form.read(_DECLARED_TRUTHS.get(text.lower(), text))
        if spelling is None:
            return lambda text: read_word(form, text)
        if nature.kind == "number":
            return lambda text: read_word(form, spelling.read(text) or text)
        fit = times.fitter(nature.kind, self._conventions.zone)

        def read_time(text: str) -> Any:
            if (standard := spelling.read(text)) is None:
                raise form.misfit(text)
            if spelling is times.NANOSECONDS:
                return int(standard)
            return form.read(fit(standard))

        return read_time

    def _shortcut(self, nature: Nature) -> tuple[str, Callable[[str], Any]] | None:
        """A pattern for the cells that Python's own parser reads rightly, and that parser."""
        common = dict(self._spelling.common if self._spelling else ())
        holds = set(nature.form.holds) - {type(None)}
        if nature.kind == "number" and holds == {int}:
            return common["integer"], int
        if (
            nature.kind == "number"
            and holds == {float}
            and self._spelling is numbers.SPELLINGS["."]
        ):
            return r"-?\d{1,15}(\.\d{1,25})?", float
        if nature.kind in ("aware", "naive") and common:
            return common[nature.kind], datetime.fromisoformat
        return (common["day"], date.fromisoformat) if nature.kind == "date" and common else None

    def reader(self, annotation: Any) -> Callable[[str], Any]:
        """Reads a cell as the settled type, which may have become nullable. Raises `Misfit`."""
        nature, nulls = nature_of(annotation), self._conventions.nulls

        def null(cell: str) -> None:
            if not nature.nullable:
                raise Misfit(f"{sketch(cell)} stands for no value, and the field needs one")

        if nature.kind == "text":
            absent = {*nulls, ""} if nature.nullable else {*nulls}
            return lambda cell: null(cell) if cell in absent else cell
        read_value = self._value_reader(nature)
        if nature.kind == "other" and (str in nature.form.holds or not nature.nullable):
            absent = {*nulls, ""} if nature.nullable else {*nulls}
            return lambda cell: null(cell) if cell in absent else read_value(cell)

        pattern, parse = self._shortcut(nature) or ("(?!)", str)
        is_common = re.compile(pattern, re.ASCII).fullmatch

        def read(cell: str) -> Any:
            if is_common(cell) and cell not in nulls:
                return parse(cell)
            return null(cell) if self._is_null(text := cell.strip()) else read_value(text)

        return read if nature.kind == "other" else _Remembering(read).__getitem__
