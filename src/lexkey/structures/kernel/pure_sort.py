"""Readies rows for a commit, in plain Python. Every engine takes them fastest in key order."""

from collections.abc import Collection, Iterable, Sequence


def longest(strings: Iterable[bytes]) -> int:
    """The length of the longest, or 0."""
    return max(map(len, strings), default=0)


def present_rows(keys: Collection[bytes], values: Sequence[bytes | None]) -> dict[bytes, bytes]:
    """Each key with its value, unless that is None. The last of equal keys wins."""
    return {key: value for key, value in zip(keys, values, strict=True) if value is not None}


def sort_rows(keys: list[bytes], values: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The distinct keys, sorted, each with its last value. The lists given may be returned."""
    rows = dict(zip(keys, values, strict=True))
    keys = sorted(rows)
    return keys, [rows[key] for key in keys]
