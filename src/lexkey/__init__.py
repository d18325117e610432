"""Typed keys, exact range scans and indexed tables on ordered key-value stores.

Start with `lexkey.open(directory)`, which returns a `Database`. Its `keyspace` and `table` methods
declare what it holds, and their `scan` reads a range of keys.

`COMPILED` tells whether the compiled kernels are loaded, and `F64` is another name for `float`.
`SEPARATOR` and `END_MARKER` are the bytes 0 and 255, which the `encode_*` functions write.
"""

from lexkey.compiled import COMPILED  # It must choose the kernels before any is imported.

# isort: split
from lexkey.api.changes import Change
from lexkey.api.database import Database, open
from lexkey.api.handles import Keyspace, Table, TableIndex
from lexkey.api.scan import Page, Scan
from lexkey.api.transaction import Transaction
from lexkey.catalog.inspection import Definition, FieldInfo, IndexInfo, KeyInfo
from lexkey.conditions.expressions import Condition, col
from lexkey.declare.indexes import Index, casefold, desc, each
from lexkey.declare.migrations import rename_fields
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
from lexkey.errors import (
    ChangesLostError,
    ClosedError,
    ConflictError,
    CorruptionError,
    DecodeError,
    EncodeError,
    LexKeyError,
    LockedError,
    ReadOnlyError,
    SchemaError,
    StoreError,
    TransactionError,
    UniqueViolationError,
    UnknownNameError,
)
from lexkey.jobs.usage import Usage
from lexkey.keys.annotations import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Desc,
    Escaped,
    Fixed,
    NaiveDatetime,
    UnixNanos,
)
from lexkey.keys.key_layout import Inclusive
from lexkey.keys.key_schema import KeySchema

__all__ = [
    "COMPILED",
    "END_MARKER",
    "F32",
    "F64",
    "I8",
    "I16",
    "I32",
    "I64",
    "SEPARATOR",
    "U8",
    "U16",
    "U32",
    "U64",
    "Change",
    "ChangesLostError",
    "ClosedError",
    "Condition",
    "ConflictError",
    "CorruptionError",
    "Database",
    "DecodeError",
    "Definition",
    "Desc",
    "EncodeError",
    "Encoder",
    "Escaped",
    "FieldInfo",
    "Fixed",
    "Inclusive",
    "Index",
    "IndexInfo",
    "KeyInfo",
    "KeySchema",
    "Keyspace",
    "LexKey",
    "LexKeyError",
    "LockedError",
    "NaiveDatetime",
    "Page",
    "ReadOnlyError",
    "Scan",
    "SchemaError",
    "StoreError",
    "Table",
    "TableIndex",
    "Transaction",
    "TransactionError",
    "UniqueViolationError",
    "UnixNanos",
    "UnknownNameError",
    "Usage",
    "casefold",
    "col",
    "desc",
    "each",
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
    "open",
    "prefix_end",
    "prefix_range_bounds",
    "prefix_scan_bounds",
    "prefix_successor",
    "rename_fields",
]
