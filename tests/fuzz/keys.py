"""Any bytes as keys: the twins agree, and they read only what `pack` writes."""

from fuzz.twins import GAP, PREFIX, agreed, parse, samples

from lexkey import DecodeError
from lexkey.keys.kernel import fast_pack, fast_unpack, pure_pack, pure_unpack


def seeds():
    for header, fields, rows in samples():
        yield GAP.join([header, *pure_pack.Packer(fields, PREFIX).pack_many(rows)])


def check(data):
    fields, keys = parse(data)
    pure, fast = pure_unpack.Unpacker(fields, PREFIX), fast_unpack.Unpacker(fields, PREFIX)
    packer = fast_pack.Packer(fields, PREFIX)
    for key in keys:
        values = agreed(pure.unpack, fast.unpack, key)
        assert isinstance(values, DecodeError) or packer.pack(values) == key
    agreed(pure.unpack_many, fast.unpack_many, keys)
    agreed(pure.follow, fast.follow, keys, keys[::-1], b"table\0")
    for count in range(len(fields) + 1):
        agreed(pure.ends_of, fast.ends_of, keys, count)
