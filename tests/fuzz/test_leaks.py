"""A million calls into the kernels that read and write keys leave nothing behind."""

import gc
import sys
from contextlib import suppress
from datetime import UTC
from itertools import repeat
from uuid import UUID, SafeUUID

import msgspec
import pytest
from fuzz.twins import PREFIX, outcome, samples
from support.stores import require

from lexkey import EncodeError
from lexkey.keys.kernel import pure_pack

CASES = list(samples())
# Objects that the kernels hand out or hold. Leaked references to these would allocate nothing.
SHARED = [None, True, False, UTC, UUID, SafeUUID.unknown, PREFIX]


def kernel(name):
    return require(f"lexkey.{'arrow' if name == 'columns' else 'keys'}.kernel.fast_{name}")


def refused(function, argument):
    with suppress(EncodeError):
        function(argument)


def assert_no_leak(calls, total):
    """Share `total` calls among `calls`, each of which is a function and its arguments."""
    watched = [*SHARED, *(argument for _, *arguments in calls for argument in arguments)]
    watched += [item for each in watched if isinstance(each, list | tuple) for item in each]

    def after(times):
        for function, *arguments in calls:
            for _ in map(function, *(repeat(argument, times) for argument in arguments)):
                pass
        gc.collect()
        return sys.getallocatedblocks(), sum(map(sys.getrefcount, watched))

    after(3)  # Fills the interpreter's caches.
    times = -(-total // len(calls))
    # A leak in just one of the calls would move a count by `times`, in every round. Another thread
    # can move the references to None, but not always.
    rounds = (zip(after(0), after(times), strict=True) for _ in range(3))
    assert any(all(abs(new - old) < times / 2 for old, new in counts) for counts in rounds)


def test_keys():
    calls = []
    for _, fields, rows in CASES:
        packer = kernel("pack").Packer(fields, PREFIX)
        unpacker = kernel("unpack").Unpacker(fields, PREFIX)
        keys = packer.pack_many(rows)
        calls += [(packer.pack, rows[1]), (packer.pack_many, rows)]
        calls += [(unpacker.unpack, keys[1]), (unpacker.unpack_many, keys)]
        calls.append((unpacker.follow, keys, keys, PREFIX))
        calls.append((unpacker.ends_of, keys, 1))
    assert_no_leak(calls, 1_000_000)


def test_columns():
    calls, columns = [], kernel("columns")
    for _, fields, rows in CASES:
        keys = pure_pack.Packer(fields, PREFIX).pack_many(rows)
        calls.append((columns.KeyColumns(fields, PREFIX).read, keys))
        if all(field.kind != "timedelta" for field in fields):
            names = [field.name for field in fields]
            records = [msgspec.msgpack.encode(dict(zip(names, row, strict=True))) for row in rows]
            calls.append((columns.ValueColumns(fields, [None] * len(fields)).read, records))
    assert_no_leak(calls, 1_000_000)


def test_refusals_and_new_kernels():
    calls = []
    for _, fields, rows in CASES[1::14]:
        packer = kernel("pack").Packer(fields, PREFIX)
        cut = packer.pack(rows[0])[:-1]
        calls += [
            (refused, packer.pack, (rows[0][0], object())),
            (outcome, kernel("unpack").Unpacker(fields, PREFIX).unpack, cut),
            (outcome, kernel("columns").KeyColumns(fields, PREFIX).read, [cut]),
            (kernel("pack").Packer, fields, PREFIX),
            (kernel("unpack").Unpacker, fields, PREFIX),
            (kernel("columns").KeyColumns, fields, PREFIX),
        ]
    assert_no_leak(calls, 40_000)


@pytest.mark.parametrize("leak", [lambda row: row, lambda row: [*row]], ids=["reference", "object"])
def test_the_measure_sees_a_leak(leak):
    kept = []
    with pytest.raises(AssertionError):
        assert_no_leak([(lambda row: kept.append(leak(row)), [])], 1000)


def test_the_wire_format():
    wire = require("lexkey.encoding.kernel.fast_wire")
    given = {"i64": 2**40, "u64": 2**63, "f32": 0.5, "string": "é", "composite": [b"ab", b"cd"]}
    calls = []
    for name, value in given.items():
        encode, write = getattr(wire, f"encode_{name}"), getattr(wire.Encoder, f"write_{name}")
        calls += [(encode, value), (refused, encode, object())]
        calls.append((lambda write, value: write(wire.Encoder(), value).freeze(), write, value))
    assert_no_leak(calls, 30_000)
