"""The store's hot loops. `fast_rows` is Cython; `pure_rows` its twin."""

from typing import TYPE_CHECKING

from lexkey.twins import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.store.kernel.pure_rows import RoundTrips, pair_up
else:
    from lexkey.store.kernel.fast_rows import RoundTrips, pair_up

__all__ = ["RoundTrips", "pair_up"]
