"""The ends of half-open byte ranges, as the other LexKey libraries compute them.

Several hold more than they seem to, and say so. `Keyspace.scan` selects exactly.
"""

from lexkey.encoding.coercion import BytesLike, as_bytes

_PARTITION = " as the partition"
_PREFIX = " as the prefix"


def encode_range_lower(partition: BytesLike, lower: BytesLike | None = None) -> bytes:
    """The inclusive start `partition 00 lower`, or `partition 00` for None."""
    start = as_bytes(partition, _PARTITION) + b"\x00"
    return start if lower is None else start + as_bytes(lower, " as the lower bound")


def encode_range_upper(partition: BytesLike, upper: BytesLike | None = None) -> bytes:
    """The exclusive end `partition 00 upper ff`, or `partition ff` for None (empty is not None).

    Warning: this is exact only after a fixed-width part. The bound `bob` also takes in `bobby`,
    and misses a raw suffix that starts with `ff`. With None, `acme` also takes in `acme2`.
    """
    partition = as_bytes(partition, _PARTITION)
    if upper is None:
        return partition + b"\xff"
    return partition + b"\x00" + as_bytes(upper, " as the upper bound") + b"\xff"


def encode_range_bounds(partition: BytesLike) -> tuple[bytes, bytes]:
    """The range `(partition 00, partition ff)`.

    Warning: for `acme` it also holds every row of `acme2`. The exact range of a partition is
    `prefix_scan_bounds(encode_range_lower(partition))`.
    """
    return encode_range_lower(partition), encode_range_upper(partition)


def prefix_range_bounds(prefix: BytesLike) -> tuple[bytes, bytes]:
    """The range `(prefix 00, prefix ff)`.

    Warning: for `acme` it also holds every row of `acme2`, yet misses the key `acme` itself and
    keys that go on with `ff`. See `prefix_scan_bounds`.
    """
    return encode_range_bounds(as_bytes(prefix, _PREFIX))


def prefix_end(prefix: BytesLike) -> bytes:
    """The exclusive end `prefix ff`.

    Warning: for `acme` it lies above the rows of `acme2`, yet not above keys that go on with
    `ff`. See `prefix_successor`.
    """
    return as_bytes(prefix, _PREFIX) + b"\xff"


def prefix_successor(prefix: BytesLike) -> bytes | None:
    """The lowest key above all that start with `prefix`; None if it is empty or all `ff`."""
    stem = as_bytes(prefix, _PREFIX).rstrip(b"\xff")
    return stem[:-1] + (stem[-1] + 1).to_bytes() if stem else None


def prefix_scan_bounds(prefix: BytesLike) -> tuple[bytes, bytes | None]:
    """The range of exactly the keys that start with these bytes. An end of None is no end."""
    prefix = as_bytes(prefix, _PREFIX)
    return prefix, prefix_successor(prefix)
