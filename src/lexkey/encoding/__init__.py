"""The LexKey wire format, byte for byte as the Rust, TypeScript and .NET libraries write it.

For compatibility it keeps three traps, which `KeySchema` and `Keyspace` do not have:

1. The partition range of `acme` also holds every row of `acme2`.
2. The upper bound `bob` also holds `bobby`, and misses a raw suffix that starts with `ff`.
3. `00` is not escaped, so two different lists of parts can make one key.
"""

from lexkey.encoding.bounds import (
    encode_range_bounds,
    encode_range_lower,
    encode_range_upper,
    prefix_end,
    prefix_range_bounds,
    prefix_scan_bounds,
    prefix_successor,
)
from lexkey.encoding.kernel import (
    Encoder,
    encode_bool,
    encode_bytes,
    encode_composite,
    encode_f32,
    encode_f64,
    encode_first,
    encode_i8,
    encode_i16,
    encode_i32,
    encode_i64,
    encode_last,
    encode_string,
    encode_time_unix_nanos,
    encode_u8,
    encode_u16,
    encode_u32,
    encode_u64,
)
from lexkey.encoding.key import LexKey
from lexkey.encoding.scalars import (
    END_MARKER,
    SEPARATOR,
    encode_end_marker,
    encode_nil,
    encode_uuid,
)

__all__ = [
    "END_MARKER",
    "SEPARATOR",
    "Encoder",
    "LexKey",
    "encode_bool",
    "encode_bytes",
    "encode_composite",
    "encode_end_marker",
    "encode_f32",
    "encode_f64",
    "encode_first",
    "encode_i8",
    "encode_i16",
    "encode_i32",
    "encode_i64",
    "encode_last",
    "encode_nil",
    "encode_range_bounds",
    "encode_range_lower",
    "encode_range_upper",
    "encode_string",
    "encode_time_unix_nanos",
    "encode_u8",
    "encode_u16",
    "encode_u32",
    "encode_u64",
    "encode_uuid",
    "prefix_end",
    "prefix_range_bounds",
    "prefix_scan_bounds",
    "prefix_successor",
]
