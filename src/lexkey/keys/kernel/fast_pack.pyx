"""Tuples to keys, compiled.

Only enum members and values of the exact built-in types are written here, if they fit their field.
Every other value goes to the reference, so conversions and errors cannot differ from the twin's.
"""

cimport cython
from cpython cimport datetime as dt
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_Clear
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memchr, memcpy

from lexkey.encoding.kernel.numbers cimport count_bits, float_bits, int_bits, store_bits
from lexkey.keys.kernel.plan cimport (
    BOOL, BYTES, DATE, DATETIME, FLOAT, NAIVE, NANOS, SIGNED, TEXT, TIMEDELTA, UNSIGNED, UUID,
    Slot, day_number, member_tables, plan_slots,
)

import uuid
from datetime import UTC
from enum import Enum

from lexkey.errors import EncodeError
from lexkey.keys.kernel import pure_pack
from lexkey.keys.parts import write_part

cdef extern from "Python.h":
    const char* utf8_or_null "PyUnicode_AsUTF8AndSize"(object, Py_ssize_t*)

cdef extern from "datetime.h":
    void* borrowed_tzinfo "PyDateTime_DATE_GET_TZINFO"(object)

dt.import_datetime()
cdef object utc = UTC
cdef object uuid_type = uuid.UUID
cdef object enum_type = Enum

cdef enum:
    INLINE_CAPACITY = 512

# It lives on the caller's stack, because the reference can run code that packs another key.
cdef struct Buffer:
    unsigned char* data
    Py_ssize_t size
    Py_ssize_t capacity
    unsigned char inline_data[INLINE_CAPACITY]


cdef int grow(Buffer* buffer, Py_ssize_t extra) except -1:
    cdef Py_ssize_t capacity = buffer.size + extra + buffer.capacity
    cdef unsigned char* data = <unsigned char*>PyMem_Malloc(capacity)
    if data == NULL:
        raise MemoryError
    memcpy(data, buffer.data, buffer.size)
    release(buffer)
    buffer.data, buffer.capacity = data, capacity
    return 0


cdef inline void release(Buffer* buffer) noexcept:
    if buffer.data != buffer.inline_data:
        PyMem_Free(buffer.data)


cdef inline unsigned char* extend(Buffer* buffer, Py_ssize_t extra) except NULL:
    """Lengthen the buffer, and return where the new bytes go."""
    if extra > buffer.capacity - buffer.size:
        grow(buffer, extra)
    buffer.size += extra
    return buffer.data + buffer.size - extra


cdef inline int append(Buffer* buffer, bytes data) except -1:
    memcpy(extend(buffer, PyBytes_GET_SIZE(data)), PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))
    return 0


# Each write_* returns whether it took the value; if not, the caller discards what was written.

cdef inline bint write_bits(Buffer* buffer, const Slot* slot, uint64_t bits) except -1:
    store_bits(extend(buffer, slot.width), bits, slot.width)
    return True


cdef inline bint write_count(Buffer* buffer, const Slot* slot, int64_t count) except -1:
    cdef uint64_t bits
    return count_bits(count, slot.width, True, &bits) and write_bits(buffer, slot, bits)


cdef inline bint write_int(Buffer* buffer, const Slot* slot, object value) except -1:
    cdef uint64_t bits
    cdef bint is_signed = slot.opcode != UNSIGNED
    return int_bits(value, slot.width, is_signed, &bits) and write_bits(buffer, slot, bits)


cdef inline bint write_float(Buffer* buffer, const Slot* slot, double number) except -1:
    cdef uint64_t bits
    if slot.one_zero and (number if slot.width == 8 else <float>number) == 0:
        number = 0.0
    return float_bits(number, slot.width, &bits) and write_bits(buffer, slot, bits)


cdef inline bint write_span(
    Buffer* buffer, const Slot* slot, int64_t seconds, int64_t microseconds
) except -1:
    cdef int64_t limit = INT64_MAX // 1_000_000_000 - 2
    if not -limit <= seconds <= limit:
        return False
    return write_count(buffer, slot, seconds * 1_000_000_000 + microseconds * 1000)


cdef inline int64_t whole_seconds(object span) noexcept:
    return <int64_t>dt.timedelta_days(span) * 86400 + dt.timedelta_seconds(span)


cdef inline int64_t wall_seconds(object moment) noexcept:
    """Seconds since 1970-01-01 on the datetime's own clock."""
    return (
        day_number(dt.datetime_year(moment), dt.datetime_month(moment), dt.datetime_day(moment))
        * 86400
        + dt.datetime_hour(moment) * 3600 + dt.datetime_minute(moment) * 60
        + dt.datetime_second(moment)
    )


cdef inline bint write_naive(Buffer* buffer, const Slot* slot, object moment) except -1:
    return borrowed_tzinfo(moment) == <void*>None and write_count(
        buffer, slot, wall_seconds(moment) * 1_000_000 + dt.datetime_microsecond(moment)
    )


cdef inline bint write_datetime(Buffer* buffer, const Slot* slot, object moment) except -1:
    cdef int64_t seconds = wall_seconds(moment), microseconds = dt.datetime_microsecond(moment)
    if borrowed_tzinfo(moment) != <void*>utc:
        offset = moment.utcoffset()
        if not dt.PyDelta_CheckExact(offset):
            return False
        seconds -= whole_seconds(offset)
        microseconds -= dt.timedelta_microseconds(offset)
    return write_span(buffer, slot, seconds, microseconds)


cdef inline bint write_content(
    Buffer* buffer, const Slot* slot, const char* content, Py_ssize_t size
) except -1:
    cdef unsigned char* out
    cdef unsigned char byte
    cdef Py_ssize_t i
    if not slot.escaped:
        if slot.width and size != slot.width:
            return False
        if slot.opcode == TEXT and memchr(content, 0, size) != NULL:
            return False
        memcpy(extend(buffer, size), content, size)
        return True
    out = extend(buffer, 2 * size + 1)
    for i in range(size):
        byte = content[i]
        if byte < 2:
            out[0] = 1
            out += 1
            byte += 1
        out[0] = byte
        out += 1
    if slot.inversion:
        out[0] = 0
        out += 1
    buffer.size = out - buffer.data
    return True


cdef inline bint write_text(Buffer* buffer, const Slot* slot, object text) except -1:
    cdef Py_ssize_t size
    cdef const char* content = utf8_or_null(text, &size)
    if content == NULL:
        PyErr_Clear()
        return False
    return write_content(buffer, slot, content, size)


cdef inline bint is_member(object value) noexcept:
    return PyObject_TypeCheck(value, <PyTypeObject*>enum_type)


cdef bint write_listed(Buffer* buffer, const Slot* slot, object given) except -1:
    """Write an enum's member; or a plain value, where the field lists its values."""
    cdef PyObject* listed
    cdef bint is_text = slot.opcode == TEXT
    if not is_text and (slot.opcode != SIGNED or slot.width != 8):
        return False
    value = given._value_ if is_member(given) else given
    if type(value) is not (str if is_text else int):
        return False
    if slot.members != NULL:
        listed = PyDict_GetItemWithError(<object>slot.members, value)
        if listed == NULL:
            return False
        if listed != <PyObject*>given and value is not given and is_member(<object>listed):
            return False  # It is a member of some other enum.
    elif isinstance(given, (str, int)):
        if not isinstance(given, type(value)):
            return False
        value = given
    return write_text(buffer, slot, value) if is_text else write_int(buffer, slot, value)


cdef inline bint write_body(Buffer* buffer, const Slot* slot, object value) except -1:
    if slot.members != NULL:
        return write_listed(buffer, slot, value)
    if slot.opcode == TEXT:
        if type(value) is str:
            return write_text(buffer, slot, value)
        return is_member(value) and write_listed(buffer, slot, value)
    if slot.opcode == SIGNED or slot.opcode == UNSIGNED:
        if type(value) is int:
            return write_int(buffer, slot, value)
        return is_member(value) and write_listed(buffer, slot, value)
    if slot.opcode == FLOAT:
        return type(value) is float and write_float(buffer, slot, PyFloat_AS_DOUBLE(value))
    if slot.opcode == NANOS and type(value) is int:
        return write_int(buffer, slot, value)
    if slot.opcode == DATETIME or slot.opcode == NANOS:
        return dt.PyDateTime_CheckExact(value) and write_datetime(buffer, slot, value)
    if slot.opcode == NAIVE:
        return dt.PyDateTime_CheckExact(value) and write_naive(buffer, slot, value)
    if slot.opcode == TIMEDELTA:
        return dt.PyDelta_CheckExact(value) and write_span(
            buffer, slot, whole_seconds(value), dt.timedelta_microseconds(value)
        )
    if slot.opcode == DATE:
        return dt.PyDate_CheckExact(value) and write_count(
            buffer, slot, day_number(dt.date_year(value), dt.date_month(value), dt.date_day(value))
        )
    if slot.opcode == BOOL:
        return (value is True or value is False) and write_bits(buffer, slot, value is True)
    if slot.opcode == UUID and type(value) is uuid_type:
        value = value.int.to_bytes(16)
    elif slot.opcode != BYTES:
        return False
    return type(value) is bytes and write_content(
        buffer, slot, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value)
    )


cdef inline bint write_own_part(Buffer* buffer, const Slot* slot, object value) except -1:
    cdef Py_ssize_t i, start = buffer.size
    if slot.nullable:
        extend(buffer, 1)[0] = value is not None
    if not (slot.nullable and value is None) and not write_body(buffer, slot, value):
        buffer.size = start
        return False
    if slot.inversion:
        for i in range(start, buffer.size):
            buffer.data[i] ^= 0xFF
    return True


@cython.final
@cython.auto_pickle(False)
cdef class Packer:
    """Writes the keys of `fields`, each after `prefix`."""

    cdef tuple fields
    cdef tuple tables
    cdef tuple declared
    cdef bytes prefix
    cdef Slot* slots
    cdef Py_ssize_t count
    cdef object reference

    def __cinit__(self, fields, bytes prefix not None = b"", enumerations=None):
        self.fields = tuple(fields)
        self.tables = member_tables(self.fields, enumerations)
        self.declared = tuple([(enumerations or {}).get(field.name) for field in self.fields])
        self.prefix = prefix
        self.slots = plan_slots(self.fields, self.tables)
        self.count = len(self.fields)
        self.reference = pure_pack.Packer(self.fields, prefix, enumerations)

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef bytes write_parts(self, object key, Py_ssize_t count, bint bare):
        """`key` is a tuple of `count` values or, if `bare`, the one value."""
        cdef Buffer buffer
        cdef Py_ssize_t i
        buffer.data, buffer.size, buffer.capacity = buffer.inline_data, 0, INLINE_CAPACITY
        try:
            append(&buffer, self.prefix)
            for i in range(count):
                if i:
                    extend(&buffer, 1)[0] = 0
                value = key if bare else <object>PyTuple_GET_ITEM(key, i)
                if not write_own_part(&buffer, &self.slots[i], value):
                    append(&buffer, write_part(self.fields[i], value, self.declared[i]))
            return PyBytes_FromStringAndSize(<char*>buffer.data, buffer.size)
        finally:
            release(&buffer)

    cdef inline bytes write(self, object key):
        cdef bint bare = not isinstance(key, tuple)
        if self.count != (1 if bare else PyTuple_GET_SIZE(key)):
            return self.reference.pack(key)
        return self.write_parts(key, self.count, bare)

    def pack(self, key):
        return self.write(key)

    def pack_leading(self, values):
        if not isinstance(values, tuple) or PyTuple_GET_SIZE(values) > self.count:
            return self.reference.pack_leading(values)
        return self.write_parts(values, PyTuple_GET_SIZE(values), False)

    def pack_many(self, keys):
        cdef list packed = []
        for key in keys:
            try:
                packed.append(self.write(key))
            except EncodeError as error:
                error.row = len(packed)
                raise
        return packed

    def pack_rows(self, items, encode, bint raw):
        cdef list keys = [], values = []
        for item in items:
            try:
                if type(item) is not tuple or PyTuple_GET_SIZE(item) != 2:
                    item = pure_pack.split_item(item)
                keys.append(self.write(<object>PyTuple_GET_ITEM(item, 0)))
                value = <object>PyTuple_GET_ITEM(item, 1)
                values.append(value if raw and type(value) is bytes else encode(value))
            except EncodeError as error:
                error.row = len(values)
                raise
        return keys, values
