"""Holds rows to an engine's limits."""

from collections.abc import Mapping

from lexkey.backends.contract import Backend
from lexkey.errors import EncodeError
from lexkey.structures.kernel import longest


def check_sizes(backend: Backend, rows: Mapping[bytes, bytes], owner: str) -> None:
    """Raise `EncodeError`, naming `owner` and a position in `rows`, if the engine refuses one."""
    most_key, most_value = backend.max_key_size, backend.max_value_size
    has_empty_key = backend.min_key_size and b"" in rows
    if longest(rows) <= most_key and longest(rows.values()) <= most_value and not has_empty_key:
        return
    for row, (key, value) in enumerate(rows.items()):
        if len(key) < backend.min_key_size:
            raise EncodeError(f"{owner}: {backend.engine} cannot store a key of 0 bytes", row=row)
        for part, size, limit in (("key", len(key), most_key), ("value", len(value), most_value)):
            if size > limit:
                problem = f"a {part} of {size} bytes is over {backend.engine}'s limit of {limit}"
                raise EncodeError(f"{owner}: {problem} bytes", row=row)
