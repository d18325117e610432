"""The one way to a name's rows, whether the engine holds them singly or in packed blocks."""

from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.transactions.read_set import ReadSet
from lexkey.transactions.transaction import WritableView

_View = TypeVar("_View", WritableView, View)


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
