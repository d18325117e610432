"""How much address space an LMDB store reserves. It costs no memory or disk until it is used."""

import sys
from collections.abc import Iterable

_MEBIBYTE = 1 << 20
# Room for about 500 stores in a 47-bit address space.
_GENEROUS = 256 << 30 if sys.maxsize > 2**32 else 256 << 20


def _address_space_limit() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def initial_map_size(file_size: int, other_maps: Iterable[int]) -> int:
    """As much as is polite, since a map cannot grow while a scan or snapshot is open."""
    limit = _address_space_limit()
    if limit is None:
        return max(_GENEROUS, 4 * file_size)
    # All the maps share half of the limit, and each takes half of what is left of that.
    share = min(_GENEROUS, (limit // 2 - sum(other_maps)) // 2)
    return max(share // _MEBIBYTE, 1) * _MEBIBYTE + file_size
