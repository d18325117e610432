"""How much address space an LMDB store reserves. It costs no memory or disk until it is used."""

import sys
from collections.abc import Iterable

_MEBIBYTE = 1 << 20
_ADDRESS_SPACE, _GENEROUS = (1 << 47, 256 << 30) if sys.maxsize > 2**32 else (1 << 31, 256 << 20)


def _address_space() -> int:
    if sys.platform == "win32":
        return _ADDRESS_SPACE
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return _ADDRESS_SPACE if limit == resource.RLIM_INFINITY else min(limit, _ADDRESS_SPACE)


def initial_map_size(file_size: int, other_maps: Iterable[int]) -> int:
    """As much as is polite, since a map cannot grow while a scan or snapshot is open."""
    space = _address_space()
    # The maps share half of the space, and each takes half of what is left of that.
    share = min(_GENEROUS, (space // 2 - sum(other_maps)) // 2)
    # Late ones would get nothing that way. 256 of this size take another quarter at most.
    least = min(space // 1024, 1 << 30)
    return max(share, least, _MEBIBYTE) // _MEBIBYTE * _MEBIBYTE + file_size
