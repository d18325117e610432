"""Any bytes as a token, or as one of the log's values, give changes or one of lexkey's errors.

An input's first byte picks the value that the rest replaces. Beyond the last, the rest is a token's
body, and gets the checksum that docs/format.md gives, as a forger's would.
"""

import base64
import zlib
from contextlib import suppress

from support import format1, format3

import lexkey

START, STORED = format3.LOG_TOKEN, format3.stored_rows()
KEYS = [key for key in STORED if key.startswith(b"\0lexkey\0log\0")]


def seeds():
    yield from (bytes([n]) + STORED[key] for n, key in enumerate(KEYS))
    yield bytes([len(KEYS)]) + base64.urlsafe_b64decode(START + "==")[:-4]


def check(data):
    choice, rest = data[0] % (len(KEYS) + 1) if data else 0, data[1:]
    stored, token = dict(STORED), START
    if choice < len(KEYS):
        stored[KEYS[choice]] = rest
    else:
        token = base64.urlsafe_b64encode(rest + zlib.crc32(rest).to_bytes(4)).decode().rstrip("=")
    with lexkey.Database(format1.holding(stored)) as db:
        db.check()
        for after, matching in (token, None), (token, {"tenant": "b"}), ("oldest", {"tenant": "b"}):
            with suppress(lexkey.LexKeyError):
                for change in db.changes(after, matching=matching).items:
                    rows = filter(None, (change.row, change.old))
                    assert not matching or all(row.get("tenant", "b") == "b" for row in rows)
        with suppress(lexkey.LexKeyError):
            db.purge({"tenant": "a"})
        db.set_log(None)
        assert db.check() == []
