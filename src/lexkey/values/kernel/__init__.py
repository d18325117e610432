"""Encoding many values."""

from lexkey.values.kernel.round_trip import RoundTrips
from lexkey.values.kernel.sizes import BoundedPacker, TooLarge

__all__ = ["BoundedPacker", "RoundTrips", "TooLarge"]
