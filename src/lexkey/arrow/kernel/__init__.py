"""The kernel that fills Arrow's buffers. It is loaded only when a scan becomes columns."""

from lexkey.arrow.kernel.pure_columns import Buffers, KeyColumns, ValueColumns, total_size
from lexkey.compiled import use_twins

__all__ = ["Buffers", "KeyColumns", "ValueColumns", "total_size"]
use_twins(globals())
