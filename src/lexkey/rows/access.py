"""The one way to a name's rows, whether the engine holds them singly or in packed blocks."""

from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.transactions.optimistic import presented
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

    def wrap(stored: View) -> Any:
        is_writable = isinstance(stored, WritableView)
        return (packed.WritablePackedRows if is_writable else packed.PackedRows)(stored, layout)

    rows: _View = presented(view, layout.keys.prefix, wrap)
    return rows
