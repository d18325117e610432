"""Puts rows in key order, which every engine takes fastest, in plain Python."""


def sort_rows(keys: list[bytes], values: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The distinct keys, sorted, each with its last value. The lists given may be returned."""
    rows = dict(zip(keys, values, strict=True))
    keys = sorted(rows)
    return keys, [rows[key] for key in keys]
