"""The steps that every put takes."""

from lexkey.rows.kernel.encoder import encode
from lexkey.rows.kernel.handle import HandleWriter
from lexkey.rows.kernel.indexes import Indexes, owned_entries
from lexkey.rows.kernel.putting import existing, put_rows, unexpired

__all__ = [
    "HandleWriter",
    "Indexes",
    "encode",
    "existing",
    "owned_entries",
    "put_rows",
    "unexpired",
]
