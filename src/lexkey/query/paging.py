"""Reads one page of a scan, and makes and reads the tokens that lie between pages."""

import base64
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from lexkey.catalog.names import MARKER_KEY
from lexkey.catalog.storing import Marker, read_marker, with_secret
from lexkey.errors import DecodeError, LexKeyError, described
from lexkey.query.reading import Reading
from lexkey.query.seeking import beyond_series
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router

_PLAIN, _SEALED = b"\1", b"\2"
_COUNT = struct.Struct(">Q")
_OVERHEAD = 32
"""More than the bytes that a token of either kind adds to its key."""


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@lru_cache(maxsize=16)
def _cipher(secret: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(secret)


class _Tokens:
    """A token stands just after one walked key, and counts the scan's rows up to there."""

    def __init__(self, router: Router, reading: Reading) -> None:
        self._router, self._reading, query = router, reading, reading.query
        self.keys = (reading.index or reading.layout).keys
        # A token serves only the scans of its own partition and direction.
        self._scans = self.keys.range_of(query.partition).start + bytes([query.reverse])

    @cached_property
    def _marker(self) -> Marker:
        found = read_marker(self._reading.moment.get(MARKER_KEY))
        try:
            return with_secret(self._router, found)
        except LexKeyError as error:
            error.add_note(
                "The store has yet to save the secret that seals its page tokens. Read a page "
                "where it can write, or open it with read_only=True for tokens that show their key."
            )
            raise

    def _plain(self, body: bytes) -> str:
        checksum = zlib.crc32(self._scans + _PLAIN + body)
        return _text(_PLAIN + body + checksum.to_bytes(4))

    def make(self, key: bytes, rows: int) -> str:
        body = _COUNT.pack(rows) + key
        if not self._marker.secret:
            return self._plain(body)
        return _text(_SEALED + _cipher(self._marker.secret).encrypt(body, [self._scans]))

    def _bodies(self, token: str) -> Iterator[bytes]:
        """What the token holds, if it is one of this scan's."""
        data, marker = base64.urlsafe_b64decode(token + "=="), self._marker
        if marker.secret and data[:1] == _SEALED and _text(data) == token:
            from cryptography.exceptions import InvalidTag

            with suppress(InvalidTag):
                yield _cipher(marker.secret).decrypt(data[1:], [self._scans])
        # Anyone can make a plain token, and find a hidden key by trying where its page begins.
        elif (marker.plain_tokens or not marker.secret) and self._plain(data[1:-4]) == token:
            yield data[1:-4]

    def read(self, token: Any) -> tuple[bytes, int]:
        """The key and the count. Those of a plain token cannot be trusted."""
        longest = 2 * (self._reading.backend.max_key_size + _OVERHEAD)
        if isinstance(token, str) and len(token) <= longest:
            with suppress(ValueError, struct.error):
                for body in self._bodies(token):
                    if (rows := _COUNT.unpack_from(body)[0]) < 2**63:
                        return body[_COUNT.size :], rows
        raise DecodeError(
            "expected a page token of a scan of this store, with this partition and direction, "
            f"got {described(token)}"
        )


def first_items(
    reading: Reading, selected: ByteRange, count: int, *, peek: bool, backwards: bool = False
) -> tuple[list[Any], list[bytes]]:
    """Up to `count` items and their walked keys. `peek` adds the key of the next row, if any."""
    decode = reading.decoder(reading.query.fields)
    items: list[Any] = []
    walked: list[bytes] = []
    for rows in reading.rows(selected, count + peek, decode.with_values, backwards):
        room = count - len(items)
        items += decode((rows[0], rows[1][:room], rows[2][:room]))
        walked += rows[0]
    return items, walked


def read_page(
    router: Router, reading: Reading, size: int, after: str | None, before: str | None
) -> tuple[list[Any], str | None, str | None]:
    """The items on one side of a token, or else the first; and the tokens after and before them."""
    query, tokens = reading.query, _Tokens(router, reading)
    given = after if before is None else before
    ahead, done = EVERYTHING, 0  # The keys after the token, and the number of rows before it.
    if given is not None:
        key, done = tokens.read(given)
        given, ahead = tokens.make(key, done), ahead.after(key, query.reverse)
        if query.series_depth is not None:  # The key's series has had its row.
            ahead = beyond_series(ahead, tokens.keys, key, query.series_depth, query.reverse)
    # The rows that the limit still allows. Without a limit, any number above `size` will do.
    left = size + 1 if query.limit is None else max(query.limit - done, 0)
    if before is None:
        selected = query.selected.within(ahead)
        items, walked = first_items(reading, selected, min(size, left), peek=size < left)
        return items, tokens.make(walked[-2], done + size) if len(walked) > size else None, given
    behind = ByteRange(ahead.stop or b"", None) if query.reverse else ByteRange(b"", ahead.start)
    selected = query.selected.within(behind)
    items, walked = first_items(reading, selected, size, peek=True, backwards=True)
    previous = tokens.make(walked[-1], max(done - size, 0)) if len(walked) > size else None
    return items[::-1], given if left else None, previous
