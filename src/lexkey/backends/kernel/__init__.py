"""The adapters' hot loops."""

from lexkey.backends.kernel.chunks import pump_cursor, pump_iterator, read_lmdb, read_ranges
from lexkey.backends.kernel.lookups import FirstKey, look_up

__all__ = ["FirstKey", "look_up", "pump_cursor", "pump_iterator", "read_lmdb", "read_ranges"]
