"""The hot paths of reading. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.query.kernel.pure_iteration import Iteration
    from lexkey.query.kernel.pure_lookup import Lookup, UniqueLookup
    from lexkey.query.kernel.pure_pairs import pair_up
else:
    from lexkey.query.kernel.fast_iteration import Iteration
    from lexkey.query.kernel.fast_lookup import Lookup, UniqueLookup
    from lexkey.query.kernel.fast_pairs import pair_up

__all__ = ["Iteration", "Lookup", "UniqueLookup", "pair_up"]
