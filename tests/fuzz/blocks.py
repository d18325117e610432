"""Any bytes as a block, under a checksum that fits: damage is reported, and the twins agree."""

import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest import mock
from uuid import UUID

import msgspec
import pyarrow as pa
from support.packing import blocks_of

import lexkey
from lexkey.packed import block, shape
from lexkey.packed.kernel import pure_assembly

KEY = {"tenant": lexkey.Desc[str | None], "d": Decimal, "f": lexkey.F32, "at": datetime}


class Record(msgspec.Struct):
    number: float | None
    count: int
    flag: bool
    text: str | None
    raw: bytes
    id: UUID
    at: datetime
    naive: lexkey.NaiveDatetime
    day: date
    items: list[int]


def record(n):
    at = datetime(1960 + 40 * n, 1, 1, 0, 0, 0, n % 2)
    number = [None, 3, n / 4][min(n, 2)]
    text = "é" * 10 * n or None
    return Record(
        number,
        -(9**n),
        n > 2,
        text,
        bytes(n),
        UUID(int=n),
        at.replace(tzinfo=UTC),
        at,
        at.date(),
        [n],
    )


db = lexkey.open(":memory:")
VALUES = {"a": (Record, record), "b": (float, lambda n: n / 3), "c": (bytes, bytes)}
KEYS = [("t\1", Decimal(n // 4), -1.5, datetime.fromtimestamp(60 * n, UTC)) for n in range(8)]
SAMPLES = []
for name, (annotation, make) in VALUES.items():
    rows = db.keyspace(name, key=KEY, value=annotation, packed=True)
    rows.put_many((key, make(n)) for n, key in enumerate(KEYS))
    db.compact()
    [(key, stored)] = blocks_of(db, name).items()
    SAMPLES.append((rows, db._layout(name), key, stored[4:]))


def seeds():
    return [bytes([number]) + sample[-1] for number, sample in enumerate(SAMPLES)]


def read(layout, key, stored):
    try:
        return block.Block(shape.Shape(layout), key, stored).rows()
    except lexkey.CorruptionError:
        return None


def check(data):
    rows, layout, key, _ = SAMPLES[sum(data[:1]) % len(SAMPLES)]
    stored = zlib.crc32(data[1:], zlib.crc32(key[2:])).to_bytes(4) + data[1:]
    found = read(layout, key, stored)
    pure = {"Assembled": pure_assembly.Assembled, "Template": pure_assembly.Template}
    with (
        mock.patch.multiple(shape, **pure, _value_template=shape._value_template.__wrapped__),
        mock.patch.object(block, "Assembled", pure_assembly.Assembled),
    ):
        by_the_twin = read(layout, key, stored)
    # The pure twin also refuses text that is not UTF-8, which the compiled one leaves to decoding.
    assert by_the_twin in (found, None)

    db._router.write(lambda transaction: transaction.put_many({key: stored}, "the target"))
    for use in (list, lambda scan: scan.count(), lambda scan: pa.Table.validate(scan.to_arrow())):
        for scan in (rows.scan(), rows.scan(KEYS[5][:2], reverse=True, limit=2)):
            try:
                use(scan)
            except lexkey.LexKeyError:
                continue
