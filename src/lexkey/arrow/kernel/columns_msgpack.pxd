# Puts MessagePack scalars into columns. A function gives False for anything malformed or unusual,
# which the pure twin then judges.

from libc.math cimport isinf
from libc.stdint cimport int64_t, uint64_t

from lexkey.arrow.kernel.columns_builder cimport (
    Column, is_utf8, put_bool, put_bytes, put_float, put_null, put_number,
)
from lexkey.keys.kernel.plan cimport (
    BOOL, BYTES, DATE, DATETIME, FLOAT, NAIVE, NANOS, SIGNED, TEXT, UNSIGNED, UUID, Opcode,
)
from lexkey.values.kernel.msgpack cimport (
    BINARY, NATURAL, NEGATIVE, NIL, STRING, TRUTH, Item, as_date, as_float, as_naive, as_timestamp,
    as_uuid,
)


cdef inline bint take_integer(Column* column, const Item* item) noexcept:
    cdef int bits = 8 * column.slot.width - (column.slot.opcode != UNSIGNED)
    cdef uint64_t magnitude = item.number
    if item.family == NEGATIVE and column.slot.opcode != UNSIGNED:
        magnitude = ~magnitude
    elif item.family != NATURAL:
        return False
    if bits < 64 and magnitude >> bits:
        return False
    put_number(column, item.number)
    return True


cdef inline bint take_float(Column* column, const Item* item) noexcept:
    cdef double value
    if not as_float(item, &value):
        return False
    if column.slot.width == 4 and isinf(<double><float>value) and not isinf(value):
        return False
    put_float(column, value)
    return True


cdef inline bint take(Column* column, const Item* item) except -1:
    """Put the item in the column, if it is a usual encoding of a value that fits."""
    cdef Opcode opcode = column.slot.opcode
    cdef int64_t count
    cdef unsigned char[16] uuid
    if item.family == NIL:
        return column.slot.nullable and put_null(column) == 0
    if opcode == FLOAT:
        return take_float(column, item)
    if opcode == SIGNED or opcode == UNSIGNED or opcode == NANOS:
        return take_integer(column, item)
    if (
        (opcode == DATETIME and as_timestamp(item, &count))
        or (opcode == NAIVE and as_naive(item, &count))
        or (opcode == DATE and as_date(item, &count))
    ):
        put_number(column, <uint64_t>count)
        return True
    if opcode == UUID and as_uuid(item, uuid):
        return put_bytes(column, uuid, 16) == 0
    if opcode == BOOL and item.family == TRUTH:
        put_bool(column, item.number == 1)
        return True
    if opcode == TEXT and item.family == STRING and is_utf8(item.body, item.number):
        return put_bytes(column, item.body, item.number) == 0
    if opcode == BYTES and item.family == BINARY:
        if column.slot.width == 0 or <uint64_t>column.slot.width == item.number:
            return put_bytes(column, item.body, item.number) == 0
    return False
