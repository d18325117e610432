"""The hot paths of reading."""

from lexkey.query.kernel.iteration import Iteration
from lexkey.query.kernel.lists import chosen, pair_up
from lexkey.query.kernel.lookup import Lookup, UniqueLookup
from lexkey.query.kernel.series import Ends, read_ends

__all__ = ["Ends", "Iteration", "Lookup", "UniqueLookup", "chosen", "pair_up", "read_ends"]
