"""What the user has said about a file, and how its columns find their fields."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lexkey import Definition
from lexkey.cli.cells.column import Conventions
from lexkey.cli.failure import Failure
from lexkey.cli.terminal import tell
from lexkey.cli.values.building import nature_of

MOST_COLUMNS = 20_000
"""More than a spreadsheet has. It keeps a file that is no table from being looked through."""
UNKNOWN_ADVICE = "use --rename COLUMN=FIELD or --ignore-extra"


@dataclass(frozen=True, kw_only=True)
class Options:
    conventions: Conventions
    encoding: str
    renames: Mapping[str, str]
    ignore_extra: bool
    pad_rows: bool


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


class Names:
    """Finds the field for a column of a header, whatever its spaces and letter case."""

    def __init__(self, fields: Collection[str], renames: Mapping[str, str]) -> None:
        self._exact = {field: field for field in fields} | dict(renames)
        self._loose: dict[str, str | None] = {}
        for column, field in self._exact.items():
            # Of two fields that differ only so, neither is found by a third spelling.
            folded = _folded(column)
            self._loose[folded] = field if self._loose.get(folded, field) == field else None

    def field_of(self, column: str) -> str | None:
        return self._exact.get(column) or self._loose.get(_folded(column))

    def fields_of(self, columns: Sequence[str]) -> list[str | None]:
        """A column with a field's exact name keeps that field from one that only resembles it."""
        taken = {self._exact[column] for column in columns if column in self._exact}
        found = [(column, self.field_of(column)) for column in columns]
        return [f if column in self._exact or f not in taken else None for column, f in found]


def fallbacks(definition: Definition) -> dict[str, Any]:
    """The fields that a file may lack, with the values that they then take."""
    return {
        field.name: field.default if field.has_default else None
        for field in definition.fields
        if field.has_default or nature_of(field.type).nullable
    }


def tell_of_missing(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        tell(f"There is no column for field {name!r}, so it is {value!r} in every row.")


def check_named(named: Mapping[str, Collection[str]], found: Collection[str]) -> None:
    """Raise `Failure` if an option names a field that the file does not have."""
    for option, names in named.items():
        for name in names:
            if name not in found:
                raise Failure(f"{option} names {name!r}, but the file has {', '.join(found)}")
