"""`Keyspace`: an ordered mapping from typed keys to values."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from lexkey.api.collection import Collection
from lexkey.rows.changes import (
    OnConflict,
)
from lexkey.rows.encoded_rows import encode_pairs

_Value = TypeVar("_Value")


class Keyspace(Collection[tuple[tuple[Any, ...], _Value], _Value]):
    """Made by `Database.keyspace`. Its scans yield `(key, value)`, and keys come back as tuples.

    A write raises `EncodeError` if the key does not fit, or the value would not read back equal.
    """

    _encode = staticmethod(encode_pairs)

    def put(self, key: Any, value: _Value) -> None:
        """Store a value, in place of any that the key has."""
        self._put((key, value), "replace")

    __setitem__ = put

    def put_many(
        self,
        items: Iterable[tuple[Any, _Value]] | Mapping[Any, _Value],
        *,
        batch_size: int | None = None,
        on_conflict: OnConflict = "replace",
    ) -> None:
        """Store `(key, value)` pairs, or a mapping, atomically.

        For a key that is stored or comes twice, `"replace"` keeps the last value, `"ignore"` the
        first, and `"error"` raises `UniqueViolationError`. With `batch_size` the pairs are
        streamed, that many to a commit, and an error keeps the batches before it.
        """
        pairs = items.items() if isinstance(items, Mapping) else items
        self._put_many(pairs, batch_size, on_conflict)
