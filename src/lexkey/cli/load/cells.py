"""Reads a column of cells in two passes: the first finds its spelling and type."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import filterfalse
from typing import Any

from lexkey.cli.csv_cells import is_formula, is_guarded, read_mixed, unguarded
from lexkey.cli.failure import Failure
from lexkey.cli.load.inputs import Options, Target
from lexkey.cli.values import spellings, times
from lexkey.cli.values.building import TIME_KINDS, Nature, nature_of
from lexkey.cli.values.form import Misfit, read_word, sketch
from lexkey.cli.values.spellings import NUMBERS, Spelling

_NO_VALUE = {"", "na", "n/a", "#n/a", "null", "none", "\\n"}
"""In small letters, what stands for None in a column that is not text."""
_NOUNS = {"number": "number", "bool": "truth value", "time": "date or time"}
_REMEMBERED_CELLS = 4096
_FEW = 3


def is_nearly_all(fitting: int, odd: int, distinct_odd: int) -> bool:
    """Whether the odd cells of a column are so few that it was not meant to be text."""
    return odd < fitting and (distinct_odd <= _FEW or 9 * odd <= fitting)


def _spellings(kind: str | None, options: Options) -> list[Spelling]:
    """Those that a field of this kind may have. None is a field whose type is to be inferred."""
    numbers = [NUMBERS[mark] for mark in options.decimal or NUMBERS]
    if options.form == "jsonl":
        numbers = [spellings.JSON_NUMBER]
    dates = times.spellings(options.date_format, options.first_year)
    if kind in TIME_KINDS:
        counts = times.counts(options.epoch)
        return [*counts, *dates] if options.epoch else [*dates, *counts]
    if kind is None:
        # 20250131 is a number, unless the user's format says that it is a date.
        first = [*dates[:1], *numbers] if options.date_format else numbers
        truths = [] if options.form == "jsonl" else [spellings.TRUTH]  # JSON has bare ones.
        return [*dict.fromkeys([*first, *dates, *truths])]
    return {"number": numbers, "bool": [spellings.DECLARED_TRUTH]}.get(kind, [])


class CellReader:
    """One field's cells: `survey` them all, `settle` their type, and then use `reader`.

    Without a survey, a cell is read only if all the spellings that fit it agree.
    """

    def __init__(
        self, field: str, target: Target, options: Options, is_first_column: bool = False
    ) -> None:
        self.field = field
        self.annotation: Any = target.types.get(field)
        self._target, self._options, self._is_first_column = target, options, is_first_column
        self._kind = None if self.annotation is None else nature_of(self.annotation).kind
        self._all = _spellings(self._kind, options)
        self._left: dict[Spelling, dict[str | None, tuple[int, str]]] = {s: {} for s in self._all}
        """The spellings that fit so far, with the line and text of the first cell of each trait."""
        self._unguarded = unguarded if options.form in ("csv", "tsv") and not options.raw else str
        self._seen, self._nulls, self._odds = set[str](), set[str](), set[str]()
        """Recent cells, and those of them that stand for None or that no spelling reads."""
        self._fitting = self._odd = 0
        self._odd_cells: dict[str, int] = {}
        """The first few cells that no spelling reads, with their lines."""
        self._two_way: str | None = None
        """The first cell that two spellings read differently."""
        self._guarded: tuple[int, str] | None = None
        """The first cell that looks guarded against formulas, with its line."""
        self._has_formula = False

    def is_null(self, text: str) -> bool:
        """Whether a cell stands for None, in a column that is not text."""
        return text.strip().lower() in _NO_VALUE or text.strip() in self._options.nulls

    def _trait(self, spelling: Spelling, cell: str, standard: str) -> str | None:
        if spelling.kind != "number":
            return times.time_trait(standard) if spelling.kind == "time" else "bool"
        trait = spellings.number_trait(standard)
        if spellings.is_amount(cell):
            return f"amount {sign[0]}" if (sign := spellings.find_currency(cell)) else "amount"
        is_guarded_text = cell.startswith("'") and trait != "not finite"
        return "code" if is_guarded_text or spellings.is_code(cell) else trait

    def _see(self, cell: str, line_of: Callable[[str], int]) -> None:
        """Narrow the spellings down by one cell."""
        if self.is_null(text := self._unguarded(cell).strip()):
            self._nulls.add(cell)
            return
        readings = {each: found for each in self._left if (found := each.read(text))}
        traits = {each: self._trait(each, cell.strip(), found) for each, found in readings.items()}
        if not any(traits.values()):
            # A cell in a spelling that earlier cells ruled out is refused when it is read.
            if not readings and any(each.read(text) for each in self._all):
                return
            if len(self._odd_cells) <= _FEW and text not in self._odd_cells:
                self._odd_cells[text] = line_of(cell)
            self._odds.add(cell)
            return
        self._left = {each: self._left[each] for each in readings}
        for each, trait in traits.items():
            if trait not in self._left[each]:
                self._left[each][trait] = line_of(cell), text
        if self._two_way is None and len({readings.get(s) for s in NUMBERS.values()} - {None}) > 1:
            self._two_way = text

    def _unfamiliar(self, cells: Iterable[str]) -> Iterable[str]:
        """Leaves out, with one quick pattern, most cells that `_see` would learn nothing from."""
        known = [
            {pattern for trait, pattern in spelling.common if trait in traits}
            for spelling, traits in self._left.items()
        ]
        pattern = "|".join(sorted(set.intersection(*known))) or "(?!)"
        return filterfalse(re.compile(pattern, re.ASCII).fullmatch, cells)

    def _check_guards(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        """Raise `Failure` if the column has formulas both with and without an apostrophe.

        `dump` would have guarded them all, so the apostrophes may be part of the data.
        """
        distinct = dict.fromkeys(cells)
        self._has_formula = self._has_formula or any(map(is_formula, distinct))
        if not self._guarded and (cell := next(filter(is_guarded, distinct), None)):
            self._guarded = lines[cells.index(cell)], cell
        if self._guarded and self._has_formula:
            line, cell = self._guarded
            raise Failure(
                f"line {line}: field {self.field!r}: {sketch(cell)} looks guarded against "
                "formulas, but other cells are not; keep its apostrophe with --raw, or remove it"
            )

    def survey(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        is_text = len(self._odd_cells) > _FEW and self._odd > self._fitting + _REMEMBERED_CELLS
        if self._all and not is_text:
            self._narrow(cells, lines)
        if self._unguarded is unguarded and (self._kind == "text" or self._odd):
            self._check_guards(cells, lines)

    def _narrow(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        if len(self._seen) >= _REMEMBERED_CELLS:
            self._seen, self._nulls, self._odds = set(), set(), set()
        fresh = set(cells) - self._seen
        self._seen |= fresh
        if news := set(self._unfamiliar(fresh)):
            for cell in dict.fromkeys(filter(news.__contains__, cells)):
                self._see(cell, lambda each: lines[cells.index(each)])
        nulls = sum(map(cells.count, self._nulls))
        odd = sum(map(self._odds.__contains__, cells)) if self._odds else 0
        self._odd += odd
        self._fitting += len(cells) - nulls - odd

    def refusal(self, line: int, text: str, problem: str, instead: str = "str") -> Failure:
        """`problem` goes on from the cell's text, as in "is no number"."""
        misfit = self._misfit(text, problem, instead).inside(self.field)
        return Failure(f"line {line}: {misfit.explained()}")

    def _misfit(self, text: str, problem: str, instead: str = "str") -> Misfit:
        if self._target.is_new and self._kind is None:
            problem += f", or keep the cells with --type {shlex.quote(f'{self.field}={instead}')}"
        return Misfit(f"{sketch(text)} {problem}")

    def _odd_one(self, kind: str) -> str:
        ways = ["if it stands for no value, name it with --null"]
        if kind == "time":
            ways.append("give its spelling with --date-format")
        if self._is_first_column:
            ways.append("pass over a line that is no row with --comment")
        return f"is no {_NOUNS[kind]}; {', or '.join(ways)}"

    @property
    def nature(self) -> Nature:
        """That of the settled type. A new table's fields are nullable outside its key."""
        is_optional = self._target.is_new and self.field not in self._target.key
        return nature_of(self.annotation | None if is_optional else self.annotation)

    @property
    def spelling(self) -> Spelling | None:
        """The likeliest spelling, if the survey found one."""
        return next((each for each, traits in self._left.items() if traits), None)

    @property
    def decimal_mark(self) -> str | None:
        """The mark of a column of numbers that can be read with no other."""
        marks = [mark for mark, spelling in NUMBERS.items() if self._left.get(spelling)]
        is_number = len(marks) == 1 and not self._odd and NUMBERS[marks[0]] is self.spelling
        return marks[0] if is_number and "code" not in self._left[NUMBERS[marks[0]]] else None

    def _settle_mark(self, usual: str, proven: Collection[str]) -> None:
        if (own := self.decimal_mark) and own != usual and usual in proven and not self._kind:
            traits = self._left[NUMBERS[own]]
            problem = (
                f"has the decimal mark {own!r}, and another column has {usual!r}; "
                f"if it is a number, use --type {shlex.quote(f'{self.field}=float')}"
            )
            raise self.refusal(*traits.get("fraction", min(traits.values())), problem)
        # A cell such as 1.234 reads with either mark. If it has the usual mark, that is taken as
        # decimal unless other columns have only the other one. If it has the other mark, the other
        # columns decide, provided that they agree. Otherwise it is refused when it is read.
        if self._two_way and not own:
            if usual in self._two_way and (usual in proven or not proven):
                self._left = {NUMBERS[usual]: self._left[NUMBERS[usual]]}
            elif usual not in self._two_way and len(proven) == 1:
                self._left = {NUMBERS[mark]: self._left[NUMBERS[mark]] for mark in proven}

    def _infer(self, spelling: Spelling) -> Any:
        traits, as_number = self._left[spelling], shlex.quote(f"{self.field}=Decimal")
        found = times.time_type(traits, self._options.zone) if spelling.kind == "time" else bool
        if spelling.kind == "number":
            found = spellings.number_type(traits)
        if found is None or not is_nearly_all(self._fitting, self._odd, len(self._odd_cells)):
            return str
        if spelling is spellings.JSON_NUMBER and (found is int or self._odd):
            return str  # Whole numbers in quotes are usually identifiers.
        for text, line in self._odd_cells.items():
            raise self.refusal(line, text, self._odd_one(spelling.kind))
        for trait, (line, text) in traits.items():
            if str(trait).startswith("amount") or spelling is spellings.JSON_NUMBER:
                problem = f"could be text or a number; read it as one with --type {as_number}"
                raise self.refusal(line, text, problem)
        return found

    def settle(self, usual_mark: str = ".", proven_marks: Collection[str] = ()) -> None:
        """Fix the spelling and the type, or raise `Failure` if the cells leave them unclear.

        `usual_mark` is the decimal mark that goes with the file's separator, and `proven_marks`
        holds the `decimal_mark` of its columns.
        """
        if found := self.spelling:
            self._left = {s: traits for s, traits in self._left.items() if s.kind == found.kind}
            if found.kind == "number" and (self._kind or not self._odd):
                self._settle_mark(usual_mark, proven_marks)
        found = self.spelling
        if self.annotation is None:
            self.annotation = self._infer(found) if found else str
        traits = self._left[found] if found and self.annotation is not str else {}
        if second := [cell for t, cell in traits.items() if str(t).startswith("amount ")][1:]:
            raise self.refusal(*second[0], "has another currency; keep it in a field of text")

    def _standard(self, text: str) -> str:
        """The cell in standard spelling. Raises `Misfit` unless it has exactly one meaning."""
        kind = next(iter(self._left)).kind
        readings = {each: found for each in self._left if (found := each.read(text))}
        if not readings and self._options.date_format and kind == "time":
            # A given format may be mixed with the spellings that need none.
            readings = {s: found for s in self._all if s.kind == "time" and (found := s.read(text))}
        sure = {each: found for each, found in readings.items() if not each.doubt}
        if len(meanings := dict.fromkeys(sure.values())) == 1:
            return next(iter(meanings))
        if sure and self._options.epoch and self._all[0] in sure:
            return sure[self._all[0]]
        if sure or readings:
            first = next(iter(sure or readings))
            problem = first.doubt or f"could be {' or '.join(meanings)}"
            options = [each.option for each in sure or readings if each.doubt == first.doubt]
            raise self._misfit(text, f"{problem}; settle it with {' or '.join(options)}")
        if any(each.read(text) for each in self._all):
            way = ", or give the spelling that is not ISO 8601 with --date-format" * (
                kind == "time"
            )
            raise self._misfit(text, f"is spelled unlike the other rows; correct it{way}")
        raise self._misfit(text, self._odd_one(kind))

    def _value_reader(self, nature: Nature) -> Callable[[str], Any]:
        form, options = nature.form, self._options
        if nature.kind == "clock":
            return lambda text: form.read(times.time_of_day(text) or text)
        if nature.kind not in TIME_KINDS:
            return lambda text: read_word(form, self._standard(text))
        read = times.TimeReader(nature.kind, options.zone, options.repeated_hour or "error").read
        has_zones = any("aware" in traits for traits in self._left.values())
        if options.zone or has_zones or nature.kind != "aware":
            return lambda text: read(self._standard(text))

        def read_or_keep(text: str) -> Any:
            standard = self._standard(text)
            is_as_dumped = options.form == "jsonl" or standard == text
            is_naive = times.time_trait(standard) == "naive"
            is_kept = is_naive and self._target.keeps_naive(self.field, is_as_dumped)
            return form.read(standard) if is_kept else read(standard)

        return read_or_keep

    def _shortcut(self, nature: Nature) -> tuple[str, Callable[[str], Any]] | None:
        """A pattern for the cells that Python's own parser reads rightly, and that parser."""
        spelling = self.spelling or self._all[0]
        common, holds = dict(spelling.common), set(nature.form.holds) - {type(None)}
        if nature.kind == "number" and holds == {int} and common:
            return common["integer"], int
        if nature.kind == "number" and holds == {float} and spelling is NUMBERS["."]:
            is_settled = not self._two_way or len(self._left) == 1
            return (r"-?\d{1,15}(\.\d{1,25})?", float) if is_settled else None
        if nature.kind in ("aware", "naive") and common:
            return common[nature.kind], datetime.fromisoformat
        return (common["day"], date.fromisoformat) if nature.kind == "date" and common else None

    def reader(self) -> Callable[[str], Any]:
        """Reads a cell as the settled type. Raises `Misfit`."""
        nature = self.nature
        form, nulls, unguard = nature.form, self._options.nulls, self._unguarded

        def null(cell: str) -> None:
            if not nature.nullable:
                way = "; pass over a line that is no row with --comment" * self._is_first_column
                raise self._misfit(cell, f"stands for no value, and the field needs one{way}")

        if nature.kind in ("text", "mixed", "other"):
            # An empty cell in an inferred key is more likely a gap than empty text.
            absent = {*nulls, ""} if nature.nullable or self._kind is None else {*nulls}
            if nature.kind == "text":
                return lambda c: null(c) if c in absent else unguard(c) if c[:1] == "'" else c
            parse = read_mixed if nature.kind == "mixed" else read_word
            takes_words = nature.nullable and str not in form.holds
            is_null: Callable[[str], bool] = self.is_null if takes_words else absent.__contains__
            return lambda cell: null(cell) if is_null(cell) else parse(form, unguard(cell))
        read_value = self._value_reader(nature)

        def read(cell: str) -> Any:
            return null(cell) if self.is_null(cell) else read_value(unguard(cell).strip())

        if nature.kind == "clock" or (self._options.repeated_hour and nature.kind in TIME_KINDS):
            return read  # Not cached: in the repeated hour, one text can have two values.
        pattern, parse_common = self._shortcut(nature) or ("(?!)", str)
        is_common = re.compile(pattern, re.ASCII).fullmatch
        # Most columns repeat a few values, and looking one up is far faster than reading it.
        return lru_cache(_REMEMBERED_CELLS)(
            lambda cell: parse_common(cell) if is_common(cell) and cell not in nulls else read(cell)
        )


def settle_all(readers: Collection[CellReader], options: Options, usual_mark: str = ".") -> None:
    """Settle the columns of one file, which has one decimal mark."""
    marks = {mark for each in readers if (mark := each.decimal_mark)}
    for each in readers:
        each.settle(usual_mark, marks)
    check_time_options([each.annotation for each in readers], options)


def check_time_options(annotations: Iterable[Any], options: Options) -> None:
    """Raise `Failure` if the user has said how times are written, and no field holds any."""
    kinds = {nature_of(each).kind for each in annotations}
    for option, value in {"--date-format": options.date_format, "--epoch": options.epoch}.items():
        if value and kinds.isdisjoint(TIME_KINDS):
            raise Failure(
                f"{option} {value} fits no column; correct it, "
                "or name the column with --type FIELD=datetime or --type FIELD=date"
            )
