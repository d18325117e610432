"""The wire format's encoders."""

from lexkey.compiled import use_twins
from lexkey.encoding.kernel.pure_wire import (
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

__all__ = [
    "Encoder",
    "encode_bool",
    "encode_bytes",
    "encode_composite",
    "encode_f32",
    "encode_f64",
    "encode_first",
    "encode_i8",
    "encode_i16",
    "encode_i32",
    "encode_i64",
    "encode_last",
    "encode_string",
    "encode_time_unix_nanos",
    "encode_u8",
    "encode_u16",
    "encode_u32",
    "encode_u64",
]
use_twins(globals())
