"""The adapters' hot loops. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.backends.kernel.pure_chunks import look_up, pump_cursor, pump_iterator
else:
    from lexkey.backends.kernel.fast_chunks import look_up, pump_cursor, pump_iterator

__all__ = ["look_up", "pump_cursor", "pump_iterator"]
