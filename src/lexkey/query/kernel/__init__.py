"""The hot paths of reading. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED
from lexkey.query.kernel.pure_series import Ends

if TYPE_CHECKING or not COMPILED:
    from lexkey.query.kernel.pure_iteration import Iteration
    from lexkey.query.kernel.pure_lists import chosen, pair_up
    from lexkey.query.kernel.pure_lookup import Lookup, UniqueLookup
    from lexkey.query.kernel.pure_series import read_ends
else:
    from lexkey.query.kernel.fast_iteration import Iteration
    from lexkey.query.kernel.fast_lists import chosen, pair_up
    from lexkey.query.kernel.fast_lookup import Lookup, UniqueLookup
    from lexkey.query.kernel.fast_series import read_ends

__all__ = ["Ends", "Iteration", "Lookup", "UniqueLookup", "chosen", "pair_up", "read_ends"]
