"""The one way to a name's rows, whether they are stored singly, packed, or computed when read."""

from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar, cast

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.transactions.read_set import ReadSet
from lexkey.transactions.transaction import WritableView

_View = TypeVar("_View", WritableView, View)


@cache
def packed_storage() -> Any:
    """The module `lexkey.packed`, which is slow to import. Raises without the extra."""
    return import_module("lexkey.packed")


@cache
def rollup_reading() -> Any:
    """The module `lexkey.rollups.reading`, which likewise needs an extra."""
    import_module("lexkey.arrow")  # Its error names the extra.
    return import_module("lexkey.rollups.reading")


def rows_of(view: View, layout: Layout) -> View:
    """A view in which each row of the name is one key and value. Other keys are as in `view`.

    Close `view`, and not the result.
    """
    if layout.rollup is None:
        return stored_rows_of(view, layout)
    computed = partial(rollup_reading().Computed, layout=layout)
    if isinstance(getattr(view, "stored", None), ReadSet):
        return cast(View, computed(stored_rows_of(view, layout)))
    # The packed view goes on top, and takes computed rows for loose ones. So Arrow can still read
    # the blocks as columns.
    return stored_rows_of(cast(View, computed(view)), layout)


def stored_rows_of(view: _View, layout: Layout) -> _View:
    """`rows_of` for writers: it leaves out the buckets of a rollup that are yet to be stored."""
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
