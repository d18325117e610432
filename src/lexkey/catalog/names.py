"""Which keys belong to a name: its definition, its rows, and the progress of jobs on it."""

import unicodedata
from typing import Any

from lexkey.encoding.bounds import prefix_scan_bounds
from lexkey.encoding.kernel import encode_composite
from lexkey.errors import SchemaError, described
from lexkey.structures.byte_range import ByteRange

MAX_NAME_SIZE = 128

MARKER_KEY = encode_composite([b"", b"lexkey", b"format"])
DEFINITION_PREFIX = encode_composite([b"", b"lexkey", b"name", b""])
PROGRESS_PREFIX = encode_composite([b"", b"lexkey", b"progress", b""])
COPY_KEY = encode_composite([b"", b"lexkey", b"copy"])
LOG_PREFIX = encode_composite([b"", b"lexkey", b"log", b""])


def check_name(name: Any, what: str = "a name") -> str:
    if (
        not isinstance(name, str)
        or not 0 < len(name) <= MAX_NAME_SIZE
        or "/" in name
        or any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
        or len(name.encode()) > MAX_NAME_SIZE
    ):
        raise SchemaError(
            f"{what} is 1 to {MAX_NAME_SIZE} bytes of text without '/' or control characters, "
            f"got {described(name)}"
        )
    return name


def starting_with(prefix: bytes) -> ByteRange:
    return ByteRange(*prefix_scan_bounds(prefix))


def definition_key(name: str) -> bytes:
    return DEFINITION_PREFIX + name.encode()


def progress_prefix(name: str) -> bytes:
    """Starts the keys that hold how far each unfinished job on this name has come."""
    return PROGRESS_PREFIX + name.encode() + b"\0"


def heartbeat_key(name: str) -> bytes:
    """Holds which process is migrating the name, and changes with each of its steps."""
    return progress_prefix(name) + b"migration"


def marks_prefix(name: str) -> bytes:
    """Starts the keys that stand for those buckets of a rollup whose rows may be out of date."""
    return name.encode() + b"\2"


def storage_name(name: str, version: int) -> str:
    """What the keys of a name start with after `version` migrations."""
    return f"{name}//{version}" if version else name


def notes_range(storage_name: str) -> ByteRange:
    """What the migration that builds a version keeps beside its rows."""
    return ByteRange(storage_name.encode() + b"\2", storage_name.encode() + b"\4")


def version_ranges(name: str, version: int) -> list[ByteRange]:
    """Every key of one version of a name: rows and blocks, index entries, and migration notes."""
    start = storage_name(name, version).encode()
    rows = ByteRange(start + b"\0", start + b"\4")
    if version:
        return [rows, starting_with(start + b"/")]
    # An index's name never starts with "/", so later versions lie between its two halves.
    return [rows, ByteRange(start + b"/", start + b"//"), ByteRange(start + b"/0", start + b"0")]


def owned_ranges(name: str) -> list[ByteRange]:
    """Every key of a name but its definition, whatever that says, in rising order."""
    start = name.encode()
    progress = starting_with(progress_prefix(name))
    return [progress, ByteRange(start + b"\0", start + b"\4"), starting_with(start + b"/")]
