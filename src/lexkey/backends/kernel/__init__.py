"""The adapters' hot loops. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.backends.kernel.pure_chunks import (
        pump_cursor,
        pump_iterator,
        read_lmdb,
        read_ranges,
    )
    from lexkey.backends.kernel.pure_lookups import FirstKey, look_up
else:
    from lexkey.backends.kernel.fast_chunks import (
        pump_cursor,
        pump_iterator,
        read_lmdb,
        read_ranges,
    )
    from lexkey.backends.kernel.fast_lookups import FirstKey, look_up

__all__ = ["FirstKey", "look_up", "pump_cursor", "pump_iterator", "read_lmdb", "read_ranges"]
