"""The text that says where a page ended."""

import base64
import struct
import zlib
from typing import Any

from lexkey.errors import DecodeError, described

_VERSION = 1
_HEADER = struct.Struct(">BQ")  # The version, and the rows in the pages so far.


def _checksum(body: bytes, selection: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(selection)).to_bytes(4)


def make_token(selection: bytes, last_key: bytes, rows: int) -> str:
    """`selection` identifies the scans that may use the token."""
    body = _HEADER.pack(_VERSION, rows) + last_key
    return base64.urlsafe_b64encode(body + _checksum(body, selection)).decode().rstrip("=")


def read_token(selection: bytes, token: Any, max_key_size: int) -> tuple[bytes, int]:
    """The last key and the row count. A token is not secret, so neither can be trusted."""
    if isinstance(token, str) and len(token) <= 2 * (max_key_size + _HEADER.size + 4):
        try:
            body = base64.urlsafe_b64decode(token + "==")[:-4]
            _, rows = _HEADER.unpack_from(body)
        except (ValueError, struct.error):
            pass
        else:
            if rows < 2**63 and make_token(selection, body[_HEADER.size :], rows) == token:
                return body[_HEADER.size :], rows
    raise DecodeError(
        f"expected a page token of a scan with this partition and direction, got {described(token)}"
    )
