"""Any text as a page token is refused, or gives the right rows of the selection and no others.

An input's first byte picks a scan. If it is odd the rest is a token as it is; if even, the rest is
a token's body, and gets the checksum that docs/format.md gives, as a forger's would.
"""

import base64
import zlib
from itertools import product

import lexkey
from lexkey.backends import Batch
from lexkey.backends.memory import MemoryBackend

LIMIT = 5
KEYS = list(product(["acm", "acme", "acme2"], range(8)))
SCHEMA = {"tenant": str, "n": lexkey.U8}

# A store from before there were secrets takes plain tokens as well as sealed ones.
backend = MemoryBackend()
backend.begin().commit(Batch(puts={b"\0lexkey\0format": b'{"format":1}'}))
db = lexkey.Database(backend)
for name in ("j", "k", "l"):
    db.keyspace(name, key=SCHEMA).put_many((key, name.encode()) for key in KEYS)
keyspace = db["k"]
# Each row of the selection, by its stored key.
SELECTED = {b"k\0acme\0" + bytes([n]): (("acme", n), b"k") for n in range(1, 7)}
SCANS = list(product([False, True], [None, LIMIT]))


def forge(body, reverse):
    checksum = zlib.crc32(b"k\0acme\0" + bytes([reverse]) + body).to_bytes(4)
    return base64.urlsafe_b64encode(body + checksum).decode().rstrip("=")


def seeds():
    for number, (reverse, _) in enumerate(SCANS):
        for last in (b"", b"j\0acme\0\1", b"k\0acme\0\3", b"k\0acme2\0\1", b"\xff"):
            body = b"\1" + (3).to_bytes(8) + last
            yield bytes([2 * number]) + body
            yield bytes([2 * number + 1]) + forge(body, reverse).encode()


def check(data):
    choice, rest = data[0] if data else 0, data[1:]
    reverse, limit = SCANS[choice // 2 % len(SCANS)]
    token = rest.decode(errors="surrogateescape") if choice % 2 else forge(rest, reverse)
    try:
        page = keyspace.scan("acme", 1, 6, reverse=reverse, limit=limit).page(4, token)
    except lexkey.DecodeError:
        assert choice % 2 or len(rest) < 9 or rest[0] != 1 or rest[1] >= 0x80
        return
    body = base64.urlsafe_b64decode(token + "==")[:-4]
    assert token == forge(body, reverse)
    done, last = int.from_bytes(body[1:9]), body[9:]
    ahead = [k for k in sorted(SELECTED, reverse=reverse) if (k < last if reverse else k > last)]
    ahead = ahead if limit is None else ahead[: max(limit - done, 0)]
    assert page.items == [SELECTED[key] for key in ahead[:4]]
    assert (page.next is None) == (len(ahead) <= 4)
