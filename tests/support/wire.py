"""The documented bytes of a typed key, built from the wire functions alone."""

import lexkey
from support.fields import EPOCH, MICROSECOND

_PARTS = {
    "int": lexkey.encode_i64,
    "float": lexkey.encode_f64,
    "str": lexkey.encode_string,
    "Fixed": lexkey.encode_bytes,
    "datetime": lambda at: lexkey.encode_time_unix_nanos((at - EPOCH) // MICROSECOND * 1000),
    "timedelta": lambda span: lexkey.encode_i64(span // MICROSECOND * 1000),
    "date": lambda day: lexkey.encode_i32((day - EPOCH.date()).days),
}


def _part(field, value):
    if value is None:
        part = lexkey.encode_nil()
    else:
        part = (_PARTS.get(field.kind) or getattr(lexkey, f"encode_{field.kind.lower()}"))(value)
        terminated = field.descending and field.kind in ("str", "bytes")
        if field.escaped or terminated:
            part = b"".join(bytes([1, byte + 1] if byte < 2 else [byte]) for byte in part)
        part = b"\x01" * field.nullable + part + b"\x00" * terminated
    return bytes(255 - byte for byte in part) if field.descending else part


def wire_key(schema, key):
    return lexkey.encode_composite(_part(*pair) for pair in zip(schema, key, strict=True))
