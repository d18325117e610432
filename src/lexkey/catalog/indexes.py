"""`IndexLayout`: the entries that an index has for each row, which may be none, one or many."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any

from msgspec.structs import replace

from lexkey.backends.contract import View
from lexkey.catalog.definitions import StoredIndex
from lexkey.catalog.names import check_name
from lexkey.conditions.predicates import Predicate, fields_of
from lexkey.errors import CorruptionError, EncodeError
from lexkey.keys.annotations import value_of
from lexkey.keys.field import check_key, fields_text
from lexkey.keys.kernel import Packer
from lexkey.keys.key_layout import KeyLayout, as_tuple
from lexkey.values.flat_row import FlatRow, attribute_of, values_getter

# Every character that Unicode 14 folds lies in these ranges, and they hold none that was added
# later. Unicode never changes how an existing character folds, so only new ones could differ.
_FOLDED_IN_UNICODE_14 = re.compile(
    "["
    r"\u0041-\u0376\u037f\u0386-\u038a\u038c\u038e-\u03a1\u03a3-\u052e\u0531-\u0556\u0587"
    r"\u10a0-\u10c5\u10c7\u10cd\u13f8-\u13fd\u1c80-\u1c88\u1c90-\u1cba\u1cbd-\u1cbf"
    r"\u1e00-\u1f0f\u1f18-\u1f1d\u1f28-\u1f3f\u1f48-\u1f4d\u1f50-\u1f56\u1f59\u1f5b\u1f5d"
    r"\u1f5f-\u1f6f\u1f80-\u1fb4\u1fb6-\u1fc4\u1fc6-\u1fd3\u1fd6-\u1fdb\u1fe2-\u1fec"
    r"\u1ff2-\u1ff4\u1ff6-\u1ffc\u2126-\u2183\u24b6-\u24cf\u2c00-\u2cf2\ua640-\ua69a"
    r"\ua722-\ua7c9\ua7d0\ua7d6-\ua7d8\ua7f5\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17"
    r"\uff21-\uff3a\U00010400-\U00010427\U000104b0-\U000104d3\U00010570-\U0001057a"
    r"\U0001057c-\U0001058a\U0001058c-\U00010592\U00010594-\U00010595\U00010c80-\U00010cb2"
    r"\U000118a0-\U000118bf\U00016e40-\U00016e5f\U0001e900-\U0001e921"
    "]+"
)


def fold(text: str) -> str:
    """`str.casefold` as it is in Unicode 14."""
    if text.isascii():
        return text.lower()
    return _FOLDED_IN_UNICODE_14.sub(lambda run: run[0].casefold(), text)


Entries = tuple[list[bytes], list[bytes]]
"""The keys of some entries, and their values."""


class IndexLayout:
    """Writers, builds and `check` know an index only through `entries`."""

    def __init__(self, row: FlatRow, storage_name: str, name: str, definition: StoredIndex) -> None:
        check_key(definition.fields)
        self.name = check_name(name)
        self.definition = definition
        self.owner = f"index {name!r} of {row.owner}"
        tail: Any = "after_none" if definition.unique else "always"
        self.keys = KeyLayout(f"{storage_name}/{name}", definition.fields, tail)
        self.row_prefix = row.keys.prefix
        names = [field.name for field in definition.fields]
        self.fields_read = set(names)
        """The fields that a row's entries depend on, apart from its key."""
        self.where: Predicate | None = None
        if definition.where is not None:
            self.where = Predicate(definition.where, row)
            self.fields_read |= fields_of(definition.where)
        self.each = None if definition.each is None else names.index(definition.each)
        """The position of the field whose items are indexed."""
        self.folded = [names.index(field) for field in definition.casefold]
        """The positions of the fields whose text is folded."""
        self.stores_values = self.each is None and not self.folded
        """Whether an entry holds its row's own values, and not an item or folded text."""
        self.is_exhaustive = self.stores_values and self.where is None and not definition.building
        """Whether every row has exactly one entry, so that a job can find rows through it."""
        self._getters = [attrgetter(attribute_of(field)) for field in names]
        self._values = values_getter(definition.fields)
        self._primary_key = itemgetter(slice(len(self.row_prefix), None))
        self._is_nullable = any(field.nullable for field in definition.fields)
        with_primary_key = (*definition.fields, *row.keys.fields)
        self._full_values = values_getter(with_primary_key)
        self._full_packer = Packer(with_primary_key, self.keys.prefix)

    def is_like(self, other: "IndexLayout") -> bool:
        """Whether the two give a row the same entries."""
        pairs = zip(self.keys.fields, other.keys.fields, strict=False)
        return (
            len(self.keys.fields) == len(other.keys.fields)
            and all(mine.widened(theirs) for mine, theirs in pairs)
            and replace(self.definition, fields=(), building=False)
            == replace(other.definition, fields=(), building=False)
        )

    def succeeds(self, other: "IndexLayout") -> bool:
        """Whether a handle that was opened on `other` can read this index in its place."""
        return not self.definition.building and self.is_like(other)

    def __str__(self) -> str:
        text = "unique " * self.definition.unique + fields_text(self.definition.fields)
        if self.definition.each is not None:
            text += f" of each {self.definition.each}"
        if self.definition.casefold:
            text += f" folding {', '.join(self.definition.casefold)}"
        return text if self.where is None else f"{text} where {self.where}"

    def fold(self, values: Sequence[Any], start: int = 0) -> tuple[Any, ...]:
        """Values of the fields from position `start`, as entries hold them."""
        return tuple(
            fold(text)
            if position in self.folded and isinstance(text := value_of(value), str)
            else value
            for position, value in enumerate(values, start)
        )

    def fold_selection(
        self, partition: tuple[Any, ...], lower: Any, upper: Any, prefix: Any
    ) -> Any:
        """These arguments of `scan`, with their text as entries hold it."""
        start = len(partition)
        bounds = [None if b is None else self.fold(as_tuple(b), start) for b in (lower, upper)]
        return self.fold(partition), *bounds, *self.fold([prefix], start)

    def entries(self, keys: list[bytes], values: list[bytes], records: Iterable[Any]) -> Entries:
        """The entries of these stored rows. `records` has their indexed fields, decoded.

        A key comes twice only if two of the rows clash in a unique index. A refusal has its `row`.
        """
        given = keys
        if self.where is not None:
            chosen = self.where(keys, values)
            keys, records = list(compress(keys, chosen)), compress(records, chosen)
        try:
            if not self.stores_values:
                return self._derived_entries(keys, records)
            if self.definition.unique:
                return self._point_to(keys, list(map(self._values, records)))
            entry_keys = self._full_packer.pack_many(map(self._full_values, records))
            return entry_keys, [b""] * len(entry_keys)
        except EncodeError as error:
            row = None if error.row is None else given.index(keys[error.row])
            raise EncodeError(f"{self.owner}: {error}", field=error.field, row=row) from None

    def _derived_entries(self, keys: list[bytes], records: Iterable[Any]) -> Entries:
        row_keys, indexed = [], []
        for key, record in zip(keys, records, strict=True):
            own = [get(record) for get in self._getters]
            for item in [None] if self.each is None else own[self.each] or ():
                if self.each is not None:
                    own[self.each] = item
                row_keys.append(key)
                indexed.append(self.fold(own) if self.folded else tuple(own))
        try:
            distinct = dict.fromkeys(zip(*self._point_to(row_keys, indexed), strict=True))
        except EncodeError as error:
            error.row = keys.index(row_keys[error.row or 0])
            raise
        return [key for key, _ in distinct], [value for _, value in distinct]

    def _point_to(self, row_keys: list[bytes], indexed: list[Any]) -> Entries:
        """An entry for each of the indexed values, which leads to the row at the same position."""
        keys = self.keys.packer.pack_many(indexed)
        primary_keys = list(map(self._primary_key, row_keys))
        is_unique = self.definition.unique
        if self._is_nullable or not is_unique:
            for position, value in enumerate(indexed):
                if not is_unique or value is None or (type(value) is tuple and None in value):
                    keys[position] += b"\0" + primary_keys[position]
                    primary_keys[position] = b""
        return keys, primary_keys

    def row_keys(self, keys: list[bytes], values: list[bytes]) -> list[bytes]:
        """The keys of the rows that these entries lead to. Only a unique index needs `values`."""
        return self.keys.unpacker.follow(keys, values or [b""] * len(keys), self.row_prefix)

    def rows(self, view: View, row_keys: list[bytes]) -> list[bytes]:
        """The stored values of the rows that entries lead to: as many as fit a chunk, or one."""
        rows: list[Any] = view.get_some(row_keys)
        if not all(rows) and None in rows:
            raise CorruptionError(
                f"{self.owner} points to the missing row {row_keys[rows.index(None)].hex()}; "
                "to mend the index, drop it and declare it again"
            )
        return rows
