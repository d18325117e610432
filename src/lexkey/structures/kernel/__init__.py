"""Sorting rows."""

from lexkey.compiled import use_twins
from lexkey.structures.kernel.pure_sort import longest, present_rows, sort_rows

__all__ = ["longest", "present_rows", "sort_rows"]
use_twins(globals())
