"""Holds rows to an engine's limits."""

from collections.abc import Mapping

from lexkey.backends.contract import Backend
from lexkey.errors import EncodeError
from lexkey.structures.kernel import longest


def check_sizes(backend: Backend, rows: Mapping[bytes, bytes], owner: str) -> None:
    """Raise `EncodeError`, naming `owner`, if the engine cannot hold one of the rows."""
    if (size := longest(rows)) > backend.max_key_size:
        part, limit = "key", backend.max_key_size
    elif (size := longest(rows.values())) > backend.max_value_size:
        part, limit = "value", backend.max_value_size
    elif backend.min_key_size and b"" in rows:
        raise EncodeError(f"{owner}: {backend.engine} cannot store a key of 0 bytes")
    else:
        return
    raise EncodeError(
        f"{owner}: a {part} of {size} bytes is over {backend.engine}'s limit of {limit} bytes"
    )
