"""Every way to call the wire format gives the bytes that the Rust library wrote."""

import json
import struct
from pathlib import Path

import pytest

import lexkey
from lexkey import Encoder, LexKey

LINES = Path(__file__).with_name("vectors.jsonl").read_text("utf-8").rstrip("\n").split("\n")
VECTORS = [json.loads(line) for line in LINES]
OPERATIONS = sorted({vector["op"] for vector in VECTORS})
SINGLE_KEY = [op for op in OPERATIONS if op.startswith("encode_") and not op.endswith("_bounds")]
FIELD_TYPES = {
    **{f"encode_{kind}": kind.upper() for kind in ("u8", "u16", "u32", "u64", "f32", "f64")},
    **{f"encode_{kind}": kind.upper() for kind in ("i8", "i16", "i32", "i64")},
}


def from_hex(value):
    if isinstance(value, list):
        return tuple(map(from_hex, value))
    return None if value is None else bytes.fromhex(value)


def argument(operation, written):
    kind = operation.removeprefix("encode_")
    if kind in ("string", "uuid", "bool"):
        return written
    if kind in ("f32", "f64"):
        return struct.unpack(">f" if kind == "f32" else ">d", bytes.fromhex(written))[0]
    if kind[1:].isdigit() or kind == "time_unix_nanos":
        return int(written)
    return from_hex(written)


def cases(operation):
    return [
        ([argument(operation, each) for each in vector["args"]], from_hex(vector["hex"]))
        for vector in VECTORS
        if vector["op"] == operation
    ]


def types_in(result):
    return {type(each) for each in (result if isinstance(result, tuple) else [result])}


def test_all_420_vectors_are_tried():
    assert sum(len(cases(operation)) for operation in OPERATIONS) == 420


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("owner", "returned"), [(lexkey, bytes), (LexKey, LexKey)])
def test_function_and_static_method(operation, owner, returned):
    for arguments, expected in cases(operation):
        result = getattr(owner, operation)(*arguments)
        assert result == expected
        assert types_in(result) <= {returned, type(None)}


@pytest.mark.parametrize("operation", SINGLE_KEY)
def test_into_appends_and_counts(operation):
    for arguments, expected in cases(operation):
        buffer = bytearray(b"kept")
        assert getattr(LexKey, f"{operation}_into")(buffer, *arguments) == len(expected)
        assert buffer == b"kept" + expected


@pytest.mark.parametrize("operation", [op for op in SINGLE_KEY if "range" not in op])
def test_encoder(operation):
    encoder = Encoder()
    write = getattr(encoder, operation.replace("encode_", "write_"))
    for arguments, expected in cases(operation):
        assert write(*arguments).freeze() == expected


@pytest.mark.parametrize("operation", FIELD_TYPES)
def test_typed_field_of_that_width(operation):
    schema = lexkey.KeySchema({"number": getattr(lexkey, FIELD_TYPES[operation])})
    for (number,), expected in cases(operation):
        assert schema.pack((number,)) == expected
        assert repr(schema.unpack(expected)) == repr((number,))
