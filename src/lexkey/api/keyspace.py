"""`Keyspace`: an ordered mapping from typed keys to values."""

import operator
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from lexkey.api.collection import Collection
from lexkey.errors import EncodeError, SchemaError, described
from lexkey.rows.changes import OnConflict

_Value = TypeVar("_Value")


class Keyspace(Collection[tuple[tuple[Any, ...], _Value], _Value]):
    """Made by `Database.keyspace`. Its scans yield `(key, value)`, and keys come back as tuples.

    A write raises `EncodeError` if the key does not fit, or the value would not read back equal.
    """

    def put(self, key: Any, value: _Value) -> None:
        """Store a value, in place of any that the key has."""
        self._writer.put((key, value), "replace")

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

    def add(self: "Keyspace[int]", key: Any, amount: int = 1) -> int:
        """Add to a key's `int` value, or to 0 if it has none, in one step. Returns the sum.

        A sum that the value's type cannot hold raises `EncodeError`, and changes nothing.
        """
        router, layout = self._router, self._resolver.latest.layout
        if isinstance(amount, bool) or not hasattr(amount, "__index__"):
            raise EncodeError(f"add takes a whole number as its amount, got {described(amount)}")
        value = layout.flat.types[layout.flat.value_name or "value"]
        choices = value.parts if value.type == "union" else [value]
        if [each.type for each in choices if each.type != "none"] != ["int"]:
            raise SchemaError(
                f"add needs int values, and {layout.owner} has others; read and write in "
                "db.transact(...) instead"
            )

        def add() -> int:
            total = (self.get(key) or 0) + operator.index(amount)
            self.put(key, total)
            return total

        return add() if router.joinable() else router.write(partial(router.run_inside, add), True)
