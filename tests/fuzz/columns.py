"""Any bytes as keys, bare values and records: the twins give the same Arrow buffers."""

import msgspec
from fuzz.twins import GAP, PREFIX, agreed, parse, samples

from lexkey.arrow.kernel import fast_columns, pure_columns
from lexkey.keys.kernel import pure_pack

encode = msgspec.msgpack.encode
SKIPPED = [{"a": [None, 2**40, -300, 0.5, b"b"]}, msgspec.msgpack.Ext(1, b"abc"), "c" * 40]


def seeds():
    for header, fields, rows in samples():
        yield GAP.join([header, *pure_pack.Packer(fields, PREFIX).pack_many(rows)])
        if not any(field.descending or field.escaped for field in fields[:1]):
            records = [{f.name: v for f, v in zip(fields, row, strict=True)} for row in rows]
            records[1]["other"] = SKIPPED
            yield GAP.join([header, *map(encode, records)])
            yield GAP.join([header, *(encode(row[0]) for row in rows)])


def compare(name, rows, *arguments):
    pure, fast = (getattr(twin, name)(*arguments) for twin in (pure_columns, fast_columns))
    agreed(pure.read, fast.read, rows)


def check(data):
    fields, rows = parse(data)
    # An unusual row sends its whole batch to the pure twin, so each reader gets only its own kind.
    if not rows or rows[0].startswith(PREFIX):
        compare("KeyColumns", rows, fields, PREFIX)
    elif b"f0" in rows[0]:
        # With three rows or more, the last is the last field's default.
        default = rows.pop() if len(rows) > 2 else None
        compare("ValueColumns", rows, fields, [None] * (len(fields) - 1) + [default])
    else:
        compare("ValueColumns", rows, fields[:1])
