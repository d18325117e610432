"""Seals a pair for an engine that has no checksums of its own. docs/format.md gives the bytes.

A compiled kernel gets the C forms of these functions, from `checksums.pxd`.
"""

_KEY_MODULUS, _PAIR_MODULUS = 2**16 - 15, 2**32 - 5


def _key_checksum(key: bytes) -> bytes:
    return (int.from_bytes(len(key).to_bytes(2) + key + bytes(2)) % _KEY_MODULUS).to_bytes(2)


def _pair_checksum(key: bytes, rest: bytes) -> bytes:
    number = int.from_bytes(len(key).to_bytes(2) + key + rest + bytes(4))
    return (number % _PAIR_MODULUS).to_bytes(4)


def sealed(key: bytes, value: bytes) -> bytes:
    """The value, a checksum of the key, and a checksum of all three."""
    rest = value + _key_checksum(key)
    return rest + _pair_checksum(key, rest)


def unsealed(key: bytes, stored: bytes) -> bytes | None:
    """The value, or None if the pair is damaged. It may reuse `stored`, so do not keep that."""
    is_sound = len(stored) >= 6 and stored[-4:] == _pair_checksum(key, stored[:-4])
    return stored[:-6] if is_sound else None


def has_sound_key(key: bytes, stored: bytes) -> bool:
    """Whether the key is as it was written, whatever has become of the value."""
    return stored[-6:-4] == _key_checksum(key)
