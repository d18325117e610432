"""The store's hot loops. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.twins import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.store.kernel.pure_lookup import Lookup
    from lexkey.store.kernel.pure_rows import RoundTrips, pair_up
else:
    from lexkey.store.kernel.fast_lookup import Lookup
    from lexkey.store.kernel.fast_rows import RoundTrips, pair_up

__all__ = ["Lookup", "RoundTrips", "pair_up"]
