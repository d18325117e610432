"""Sorting rows. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.structures.kernel.pure_sort import longest, present_rows, sort_rows
else:
    from lexkey.structures.kernel.fast_sort import longest, present_rows, sort_rows

__all__ = ["longest", "present_rows", "sort_rows"]
