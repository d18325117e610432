"""Encoding many values. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.values.kernel.pure_round_trip import RoundTrips
else:
    from lexkey.values.kernel.fast_round_trip import RoundTrips

__all__ = ["RoundTrips"]
