"""The documented bytes of a typed key, built from the wire functions alone."""

import lexkey
from support.fields import EPOCH, MICROSECOND


def _decimal(number):
    if not number:
        return b"\x80"
    negative, digits, _ = number.as_tuple()
    digits = list(digits)
    while digits[-1] == 0:
        digits.pop()
    exponent = number.adjusted()
    power = [int(digit) if exponent >= 0 else 9 - int(digit) for digit in str(abs(exponent))]
    halves = [digit + 2 for digit in power + digits] + [1, 1]
    part = [0xC0 + (len(power) if exponent >= 0 else -len(power))]
    part += [16 * high + low for high, low in zip(halves[::2], halves[1::2], strict=False)]
    return bytes(255 - byte if negative else byte for byte in part)


_PARTS = {
    "int": lexkey.encode_i64,
    "float": lexkey.encode_f64,
    "str": lexkey.encode_string,
    "Fixed": lexkey.encode_bytes,
    "datetime": lambda at: lexkey.encode_time_unix_nanos((at - EPOCH) // MICROSECOND * 1000),
    "timedelta": lambda span: lexkey.encode_i64(span // MICROSECOND * 1000),
    "date": lambda day: lexkey.encode_i32((day - EPOCH.date()).days),
    "Decimal": _decimal,
    "NaiveDatetime": lambda at: lexkey.encode_i64((at - EPOCH.replace(tzinfo=None)) // MICROSECOND),
    "UnixNanos": lexkey.encode_time_unix_nanos,
}


def _part(field, value):
    if value is None:
        part = lexkey.encode_nil()
    else:
        encode = _PARTS.get(field.part) or getattr(lexkey, f"encode_{field.part.lower()}")
        part = encode(getattr(value, "value", value))
        terminated = field.descending and field.part in ("str", "bytes", "Decimal")
        if field.escaped or (terminated and field.part != "Decimal"):
            part = b"".join(bytes([1, byte + 1] if byte < 2 else [byte]) for byte in part)
        part = b"\x01" * field.nullable + part + b"\x00" * terminated
    return bytes(255 - byte for byte in part) if field.descending else part


def wire_key(schema, key):
    return lexkey.encode_composite(_part(*pair) for pair in zip(schema, key, strict=True))
