"""The hot paths of reading."""

from lexkey.query.kernel.decoding import Decoder, pair_up
from lexkey.query.kernel.filtering import CHUNK_ROWS, FirstEntries, RowFilter, Rows, filtered, kept
from lexkey.query.kernel.iteration import Iteration
from lexkey.query.kernel.lookup import Lookup, UniqueLookup
from lexkey.query.kernel.moment import Moment
from lexkey.query.kernel.series import Ends, read_ends

__all__ = [
    "CHUNK_ROWS",
    "Decoder",
    "Ends",
    "FirstEntries",
    "Iteration",
    "Lookup",
    "Moment",
    "RowFilter",
    "Rows",
    "UniqueLookup",
    "filtered",
    "kept",
    "pair_up",
    "read_ends",
]
