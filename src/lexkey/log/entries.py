"""The log's keys and values. docs/format.md describes them.

Commits are numbered within *tracks*, so that writers who overlap share no key. An engine with one
writer at a time uses only track 0.
"""

import hashlib
import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec

from lexkey.backends.contract import View, walk
from lexkey.catalog.names import LOG_PREFIX, starting_with
from lexkey.errors import CorruptionError
from lexkey.structures.byte_range import ByteRange
from lexkey.values.codec import CODEC_ERRORS

_T = TypeVar("_T")

WHOLE_LOG = starting_with(LOG_PREFIX)
RETIRED, ENTRIES, HEADS = LOG_PREFIX + b"d", LOG_PREFIX + b"e", LOG_PREFIX + b"h"
OWNER = "the log"

_PIECE_SIZE = 1 << 20
_PLACE = struct.Struct(">IQQI")

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Step(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """One change to a keyspace or table. A commit is its steps in order."""

    kind: Literal["put", "delete", "block", "purge", "reset", "define", "drop"]
    name: str
    digest: bytes
    """Names the definition under which it was made."""
    keys: list[bytes] = []
    values: list[bytes] = []
    olds: list[bytes | None] = []
    """Empty if the old rows are not kept, or if there were none."""


class Entry(msgspec.Struct, array_like=True, gc=False):
    previous: bytes
    """The stamp of the track's commit before this one."""
    stamp: bytes
    """Random, so that a commit differs from the one that has its number in another history."""
    order: tuple[Count, int]
    """Sorts the commits of different tracks."""
    steps: list[Step]


class Head(msgspec.Struct, array_like=True, gc=False):
    """A track's last commit, and what its next writer needs to know."""

    number: Count = 0
    stamp: bytes = b""
    time: Count = 0
    epoch: Count = 0
    trimmed: Count = 0
    """The commits up to this number are gone."""
    due: Count = 0
    """When to trim again."""


class Retired(msgspec.Struct, array_like=True):
    """A definition that the catalog no longer has, and that entries may still name."""

    name: str
    stored: bytes
    heads: dict[Count, Count]
    """The number of each track's last commit before the one that replaced it."""


class Place(NamedTuple):
    """Where a commit is stored. Its time is in nanoseconds since 1970."""

    track: int
    number: int
    time: int


encode = msgspec.msgpack.Encoder().encode
_decoders = {kind: msgspec.msgpack.Decoder(kind).decode for kind in (Entry, Head, Retired)}


def damaged(reason: object) -> CorruptionError:
    return CorruptionError(f"the log is damaged: {reason}; set_log(None) deletes it")


def decode(kind: type[_T], stored: bytes) -> _T:
    try:
        return _decoders[kind](stored)  # type: ignore[index,return-value]
    except CODEC_ERRORS as error:
        raise damaged(error) from error


@lru_cache(maxsize=1024)
def digest_of(name: str, stored: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + stored).digest()[:8]


def head_key(track: int) -> bytes:
    return HEADS + track.to_bytes(4)


def _pairs(
    view: View, keys: ByteRange, *, with_values: bool = True
) -> Iterator[tuple[bytes, bytes]]:
    for some, values in walk(view, *keys, with_values=with_values, chunk_rows=(16, 2048)):
        yield from zip(some, values or some, strict=True)


def read_heads(view: View) -> dict[int, Head]:
    heads = {}
    for key, stored in _pairs(view, starting_with(HEADS)):
        if len(key) != len(HEADS) + 4:
            raise damaged(f"key {key[:100].hex()} is not that of a track")
        heads[int.from_bytes(key[-4:])] = decode(Head, stored)
    return heads


def read_retired(view: View) -> dict[bytes, Retired]:
    """The retired definitions, by their digests."""
    found = _pairs(view, starting_with(RETIRED))
    return {key.removeprefix(RETIRED): decode(Retired, stored) for key, stored in found}


def commits_range(track: int, after: int, last: int = 2**63 - 1) -> ByteRange:
    """The keys of a track's commits from the one that follows `after` up to `last`."""
    return ByteRange(*(ENTRIES + _PLACE.pack(track, n + 1, 0, 0) for n in (after, last)))


def _place_of(pair: tuple[bytes, bytes]) -> Place:
    try:
        return Place(*_PLACE.unpack(pair[0][len(ENTRIES) :])[:3])
    except struct.error:
        raise damaged(f"key {pair[0][:100].hex()} is not that of a commit") from None


def read_places(view: View, track: int, after: int) -> Iterator[Place]:
    keys = _pairs(view, commits_range(track, after), with_values=False)
    return (place for place, _ in groupby(keys, _place_of))


def read_entries(view: View, track: int, after: int) -> Iterator[tuple[Place, Entry]]:
    for place, pieces in groupby(_pairs(view, commits_range(track, after)), _place_of):
        yield place, decode(Entry, b"".join(piece for _, piece in pieces))


def pieces_of(track: int, number: int, time: int, entry: Entry) -> dict[bytes, bytes]:
    """An entry as keys and values that every engine can hold."""
    stored = encode(entry)
    if len(stored) <= _PIECE_SIZE:
        return {ENTRIES + _PLACE.pack(track, number, time, 0): stored}
    return {
        ENTRIES + _PLACE.pack(track, number, time, piece): stored[start : start + _PIECE_SIZE]
        for piece, start in enumerate(range(0, len(stored), _PIECE_SIZE))
    }
