"""The hot paths of reading."""

from lexkey.query.kernel.decoding import Decoder, needs_values
from lexkey.query.kernel.filtering import CHUNK_ROWS, FirstEntries, RowFilter, Rows, filtered, kept
from lexkey.query.kernel.iteration import Iteration
from lexkey.query.kernel.lookup import Lookup, UniqueLookup
from lexkey.query.kernel.plan import Plan, Ranges, Seeks, Skip, whole_series
from lexkey.query.kernel.range_reading import RangeReading
from lexkey.query.kernel.series import Ends, heads_of, read_ends

__all__ = [
    "CHUNK_ROWS",
    "Decoder",
    "Ends",
    "FirstEntries",
    "Iteration",
    "Lookup",
    "Plan",
    "RangeReading",
    "Ranges",
    "RowFilter",
    "Rows",
    "Seeks",
    "Skip",
    "UniqueLookup",
    "filtered",
    "heads_of",
    "kept",
    "needs_values",
    "read_ends",
    "whole_series",
]
