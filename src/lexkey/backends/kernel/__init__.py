"""The adapters' hot loops."""

from lexkey.backends.kernel.chunks import pump_cursor, pump_iterator, read_ranges
from lexkey.backends.kernel.lmdb_pairs import CheckedPairs, Pairs
from lexkey.backends.kernel.lookups import FirstKey, look_up

__all__ = [
    "CheckedPairs",
    "FirstKey",
    "Pairs",
    "look_up",
    "pump_cursor",
    "pump_iterator",
    "read_ranges",
]
