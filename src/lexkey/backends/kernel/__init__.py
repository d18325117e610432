"""The hot paths to an engine. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.twins import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.backends.kernel.pure_guard import Guard
    from lexkey.backends.kernel.pure_pump import pump_cursor, pump_iterator
    from lexkey.backends.kernel.pure_sort import longest, sort_rows
else:
    from lexkey.backends.kernel.fast_guard import Guard
    from lexkey.backends.kernel.fast_pump import pump_cursor, pump_iterator
    from lexkey.backends.kernel.fast_sort import longest, sort_rows

__all__ = ["Guard", "longest", "pump_cursor", "pump_iterator", "sort_rows"]
