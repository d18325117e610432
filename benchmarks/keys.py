"""The cost of encoding and decoding keys, with no store."""

import struct

import fdb.tuple
from timing import Contender, race

import lexkey

_NUMBERS = struct.Struct(">xQxQ").pack
_DOUBLE, _BITS = struct.Struct(">d").pack, struct.Struct(">Q").unpack
_SIGN, _ALL = 1 << 63, (1 << 64) - 1


def pack_by_hand(key):
    """The same bytes through precompiled `struct` formats, and with no checks."""
    text, number, real = key
    (bits,) = _BITS(_DOUBLE(real))
    return text.encode() + _NUMBERS(number + _SIGN, bits ^ (_ALL if bits & _SIGN else _SIGN))


def with_encoder(key, encoder=lexkey.Encoder()):  # noqa: B008
    text, number, real = key
    encoder.write_string(text).write_separator().write_i64(number)
    return encoder.write_separator().write_f64(real).freeze()


def with_scalars(key):
    text, number, real = key
    return lexkey.encode_composite(
        (lexkey.encode_string(text), lexkey.encode_i64(number), lexkey.encode_f64(real))
    )


def each(function, items, read_back=lambda result: result):
    return Contender(
        lambda _: [function(item) for item in items],
        answer=lambda _, results: [read_back(result) for result in results],
    )


def results(rows):
    keys = [(f"tenant-{n % 100}", n * 7919 - 10**6, n / 7 - 100) for n in range(rows // 5)]
    schema = lexkey.KeySchema({"tenant": str, "n": int, "x": float})
    peers = {
        "fdb.tuple": each(fdb.tuple.pack, keys, fdb.tuple.unpack),
        "struct": each(pack_by_hand, keys, schema.unpack),
    }
    for job, pack in {
        "KeySchema.pack": schema.pack,
        "encode_* functions": with_scalars,
        "Encoder": with_encoder,
    }.items():
        yield race(job, "key", len(keys), {"lexkey": each(pack, keys, schema.unpack), **peers})
    contenders = {
        "lexkey": each(schema.unpack, schema.pack_many(keys)),
        "fdb.tuple": each(fdb.tuple.unpack, list(map(fdb.tuple.pack, keys))),
    }
    yield race("KeySchema.unpack", "key", len(keys), contenders)
