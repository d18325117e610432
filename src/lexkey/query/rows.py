"""The one way to a name's rows, whether the engine holds them singly or in packed blocks."""

from typing import TypeVar

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.transactions.transaction import WritableView

_View = TypeVar("_View", WritableView, View)


def rows_of(view: _View, layout: Layout) -> _View:
    """A view in which each row of the name is one key and value. Other keys are as in `view`.

    Close `view`, and not the result.
    """
    if not layout.has_blocks:
        return view
    raise NotImplementedError
