"""Any bytes as a token, or as one of the log's values, give changes or one of lexkey's errors.

An input's first byte picks the value that the rest replaces. Beyond the last, the rest is a token's
body, and gets the checksum that docs/format.md gives, as a forger's would.
"""

import base64
import zlib
from contextlib import suppress
from datetime import timedelta

import msgspec
import pyarrow as pa

import lexkey
from lexkey.backends import Batch
from lexkey.backends.memory import MemoryBackend


def story(db):
    db.set_log(timedelta(days=365), old_rows=True)
    start = db.log_position()
    fields = [("id", int), ("tenant", str)]
    notes = db.table("notes", msgspec.defstruct("Note", fields), key="id")
    db["notes"].put_many({"id": n, "tenant": "abc"[n % 3]} for n in range(4))
    db["notes"].put({"id": 0, "tenant": "b"})
    notes.delete(1)
    points = db.keyspace("points", key={"tenant": str, "n": int}, value=int, packed=True)
    points.put_arrow(pa.table({"tenant": ["a"] * 300, "n": range(300), "value": [1] * 300}))
    db.purge({"tenant": "c"})
    db.drop("points")
    return start


with lexkey.Database(backend := MemoryBackend()) as first:
    START = story(first)
    STORED = dict(zip(*backend.snapshot().read(b"", None, False, 1000, True)[:2], strict=True))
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
    backend = MemoryBackend()
    backend.begin().commit(Batch(puts=stored))
    with lexkey.Database(backend) as db:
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
