"""The adapters' hot loops."""

from lexkey.backends.kernel.chunks import FirstKey, look_up, pump_cursor, pump_iterator, read_ranges

__all__ = ["FirstKey", "look_up", "pump_cursor", "pump_iterator", "read_ranges"]
