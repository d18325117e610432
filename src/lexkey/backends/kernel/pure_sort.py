"""Puts a commit's rows in key order, which every engine takes fastest, in plain Python."""

from collections.abc import Mapping


def in_order(rows: Mapping[bytes, bytes]) -> tuple[list[bytes], list[bytes]]:
    """The keys, sorted, and their values."""
    keys = sorted(rows)
    return keys, [rows[key] for key in keys]
