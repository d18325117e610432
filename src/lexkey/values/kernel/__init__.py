"""Encoding many values."""

from lexkey.values.kernel.round_trip import RoundTrips

__all__ = ["RoundTrips"]
