"""The adapters' hot loops."""

from lexkey.backends.kernel.chunks import FirstKey, look_up, pump_cursor, pump_iterator, read_ranges
from lexkey.backends.kernel.lmdb_pairs import CheckedPairs, Pairs

__all__ = [
    "CheckedPairs",
    "FirstKey",
    "Pairs",
    "look_up",
    "pump_cursor",
    "pump_iterator",
    "read_ranges",
]
