"""A scan of another program's LMDB store, whose values are JSON."""

import json
import struct
from dataclasses import dataclass

import lmdb
import msgspec
from timing import Contender, race, scratch

import lexkey

_ID = struct.Struct(">I")
_SIGN = 1 << 31


class Event(msgspec.Struct):
    kind: str
    user: int
    amount: float


@dataclass
class EventData:
    kind: str
    user: int
    amount: float


def _write(path, tenants, per_tenant):
    with lmdb.open(str(path), map_size=1 << 34, sync=False) as store, store.begin(write=True) as tx:
        for tenant in tenants:
            for n in range(per_tenant):
                value = json.dumps({"kind": "click", "user": n % 977, "amount": n / 8}).encode()
                tx.put(b"app/%s\0%s" % (tenant.encode(), _ID.pack(n ^ _SIGN)), value)


def _bare_scan(store, tenant):
    start, rows = b"app/%s\0" % tenant.encode(), []
    size, unpack, loads = len(start), _ID.unpack_from, json.loads
    with store.begin() as transaction:
        cursor = transaction.cursor()
        if cursor.set_range(start):
            for key, value in cursor:
                if not key.startswith(start):
                    break
                rows.append(((tenant, unpack(key, size)[0] ^ _SIGN), loads(value)))
    return rows


def results(rows):
    tenants = [f"tenant-{n}" for n in range(10)]

    def contender(scan):
        def run(_):
            for tenant in tenants:
                scan(tenant)

        return Contender(run, answer=lambda *_: msgspec.to_builtins(scan(tenants[3])))

    with scratch() as ours, scratch() as theirs:
        for path in (ours, theirs):
            _write(path, tenants, rows // 10)
        with lexkey.open(ours, read_only=True) as db, lmdb.open(str(theirs)) as store:
            for form, value in (("dicts", dict), ("Structs", Event), ("dataclasses", EventData)):
                key = {"tenant": str, "id": lexkey.I32}
                events = db.keyspace(None, key=key, value=value, codec="json", prefix=b"app/")
                contenders = {
                    "lexkey": contender(lambda tenant, events=events: list(events.scan(tenant))),
                    "struct and json.loads": contender(lambda tenant: _bare_scan(store, tenant)),
                }
                yield race(f"scan of JSON as {form}", "row", rows, contenders)
