"""Narrows down which one of several spellings a column uses, cell by cell."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse
from typing import NamedTuple

from lexkey.cli.failure import Failure
from lexkey.cli.values.form import Misfit, sketch


class Spelling(NamedTuple):
    name: str
    """What the option that chooses it takes: a decimal mark, or a date format."""
    read: Callable[[str], str | None]
    """A cell as JSON Lines would spell it. None if the cell does not have this spelling."""
    common: tuple[tuple[str, str], ...] = ()
    """Traits, each with a pattern that only valid cells of that trait match, and most do."""


class Cell(NamedTuple):
    line: int
    text: str

    def refusal(self, field: str, problem: str) -> Failure:
        """`problem` goes on from the cell's text, as in "is no number"."""
        misfit = Misfit(f"{sketch(self.text)} {problem}").inside(field)
        return Failure(f"line {self.line}: {misfit.explained()}")


Locate = Callable[[str], Cell]
"""Finds a cell by its text. That takes a search, so it is done only for the few that are kept."""


class Candidates:
    """The spellings of numbers, or of times, that read a column's cells so far."""

    def __init__(self, spellings: Sequence[Spelling], trait_of: Callable[[str], str]) -> None:
        self._all, self._trait_of = spellings, trait_of
        self.left: dict[Spelling, dict[str, Cell]] = {spelling: {} for spelling in spellings}
        """For each, the first cell with each trait that it found."""
        self.fitting = 0
        self.misfits: list[Cell] = []
        """Cells that no spelling reads."""
        self.doubt: Cell | None = None
        """The first cell that two spellings read differently."""
        self.clash: Cell | None = None
        """The first cell that only a spelling reads which earlier cells have ruled out."""

    def see(self, text: str, locate: Locate) -> None:
        left = self.left
        readings = {each: found for each in left if (found := each.read(text)) is not None}
        if not readings:
            if not any(spelling.read(text) for spelling in self._all):
                self.misfits.append(locate(text))
            elif self.clash is None:
                self.clash = locate(text)
            return
        self.fitting += 1
        if len(readings) < len(left):
            self.left = left = {spelling: left[spelling] for spelling in readings}
        for spelling, standard in readings.items():
            if (trait := self._trait_of(standard)) not in left[spelling]:
                left[spelling][trait] = locate(text)
        if len(left) > 1 and self.doubt is None and len(set(readings.values())) > 1:
            self.doubt = locate(text)

    def unfamiliar(self, cells: Iterable[str]) -> Iterable[str]:
        """Leaves out, at the speed of a pattern, most cells that `see` would learn nothing from."""
        known = [
            {pattern for trait, pattern in spelling.common if trait in traits}
            for spelling, traits in self.left.items()
        ]
        pattern = "|".join(sorted(set.intersection(*known)))
        return filterfalse(re.compile(pattern, re.ASCII).fullmatch, cells) if pattern else cells

    @property
    def is_in_doubt(self) -> bool:
        return self.doubt is not None and len(self.left) > 1
