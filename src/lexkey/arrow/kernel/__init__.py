"""The kernel that fills Arrow's buffers. It is loaded only when a scan becomes columns."""

from typing import TYPE_CHECKING

from lexkey.arrow.kernel.pure_columns import Buffers
from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.arrow.kernel import pure_runs as runs
    from lexkey.arrow.kernel.pure_columns import KeyColumns, ValueColumns, total_size
else:
    from lexkey.arrow.kernel import fast_runs as runs
    from lexkey.arrow.kernel.fast_columns import KeyColumns, ValueColumns, total_size

__all__ = ["Buffers", "KeyColumns", "ValueColumns", "runs", "total_size"]
