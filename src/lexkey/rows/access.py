"""The one way to a name's rows, whether the engine holds them singly or in packed blocks."""

from collections.abc import Collection, Mapping
from functools import cache, partial
from importlib import import_module
from itertools import compress
from typing import Any, TypeVar

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.structures.kernel import present_rows
from lexkey.structures.sorted_rows import SortedRows
from lexkey.transactions.read_set import ReadSet
from lexkey.transactions.transaction import WritableView

_View = TypeVar("_View", WritableView, View)

# From this many keys, one seek to rule them all out is worth trying before a lookup of each.
_BULK = 64


@cache
def packed_storage() -> Any:
    """The module `lexkey.packed`, which is slow to import. Raises without the extra."""
    return import_module("lexkey.packed")


def rows_of(view: _View, layout: Layout) -> _View:
    """A view in which each row of the name is one key and value. Other keys are as in `view`.

    Close `view`, and not the result.
    """
    if not layout.has_blocks:
        return view
    packed = packed_storage()
    if isinstance(read_set := getattr(view, "stored", None), ReadSet):
        # A `begin` transaction sees only rows, so a writer who folds them cannot conflict with it.
        read_set.present(layout.keys.prefix, partial(packed.PackedRows, layout=layout))
        return view
    rows_class = packed.WritablePackedRows if isinstance(view, WritableView) else packed.PackedRows
    rows: _View = rows_class(view, layout)
    return rows


def existing(view: View, keys: Collection[bytes]) -> dict[bytes, bytes]:
    """Those of the keys that are stored, with their values."""
    if len(keys) >= _BULK:
        ends = (keys.columns[0][0], keys.columns[0][-1]) if type(keys) is SortedRows else keys
        found, _, _ = view.read(min(ends), max(ends) + b"\0", False, 1, False)
        if not found:
            return {}
    return present_rows(keys, view.get_many([*keys]))


def unexpired(layout: Layout, rows: Mapping[bytes, bytes], now: int) -> Mapping[bytes, bytes]:
    if layout.expiry is None or not rows:
        return rows
    expired = layout.expiry.expired(list(rows), list(rows.values()), now)
    return dict(compress(rows.items(), (not is_gone for is_gone in expired)))
