"""Keys to tuples, compiled.

Only well-formed keys are read here. Any other goes to the pure twin, which raises the error.
"""

cimport cython
from cpython cimport datetime as dt
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_Clear
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject, PyObject_GenericSetAttr
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from lexkey.keys.kernel.parts cimport (
    Bytes, Part, find_part, read_content, read_float, read_signed, read_unsigned, skip_parts,
    skip_prefix,
)
from lexkey.keys.kernel.plan cimport (
    BOOL, BYTES, DATE, DATETIME, FIRST_DAY, FLOAT, LAST_DAY, NAIVE, NANOS, SIGNED, TEXT, TIMEDELTA,
    UNSIGNED, UUID, Slot, calendar_date, is_in_calendar, member_tables, plan_slots,
)

import uuid
from datetime import UTC

from lexkey.keys.kernel import pure_unpack
from lexkey.keys.parts import read_body

cdef extern from "Python.h":
    PyObject* text_or_null "PyUnicode_DecodeUTF8"(const char*, Py_ssize_t, const char*)
    void PyObject_GC_UnTrack(void*)

dt.import_datetime()
cdef object utc = UTC
cdef object uuid_type = uuid.UUID
cdef object safety_unknown = uuid.SafeUUID.unknown
cdef object new_object = object.__new__
cdef object int_from_bytes = int.from_bytes
cdef object MALFORMED = object()

cdef int64_t MICROSECONDS_A_DAY = 86_400_000_000


cdef inline object make_text(const char* content, Py_ssize_t size):
    cdef PyObject* owned = text_or_null(content, size, NULL)
    if owned == NULL:
        PyErr_Clear()
        return MALFORMED
    text = <object>owned
    Py_DECREF(text)
    return text


cdef inline object make_content(const Slot* slot, Part part):
    cdef const char* content = <const char*>part.body
    cdef Py_ssize_t size = part.size
    if slot.escaped or slot.inversion:
        scratch = PyBytes_FromStringAndSize(NULL, size)
        content = PyBytes_AS_STRING(scratch)
        size = read_content(slot, part, <unsigned char*>content)
        if size < 0:
            return MALFORMED
    if slot.opcode == TEXT:
        return make_text(content, size)
    return PyBytes_FromStringAndSize(content, size)


cdef inline object make_uuid(const Slot* slot, Part part):
    # The steps of UUID.__setstate__: __init__ would spend 1 µs on parsing its arguments.
    value = new_object(uuid_type)
    PyObject_GenericSetAttr(value, "int", int_from_bytes(make_content(slot, part)))
    PyObject_GenericSetAttr(value, "is_safe", safety_unknown)
    return value


cdef inline object make_time(const Slot* slot, int64_t count):
    """A datetime or a timedelta, from a count of microseconds."""
    cdef int year, month, day
    cdef int64_t days = count // MICROSECONDS_A_DAY, rest = count % MICROSECONDS_A_DAY
    if rest < 0:
        days -= 1
        rest += MICROSECONDS_A_DAY
    cdef int seconds = <int>(rest // 1_000_000), microseconds = <int>(rest % 1_000_000)
    if slot.opcode == TIMEDELTA:
        return dt.timedelta_new(<int>days, seconds, microseconds)
    year, month, day = calendar_date(days)
    return dt.datetime_new(
        year, month, day, seconds // 3600, seconds // 60 % 60, seconds % 60, microseconds,
        None if slot.opcode == NAIVE else utc,
    )


cdef object make_in_python(const Slot* slot, Part part):
    try:
        return read_body(<object>slot.field, (<const char*>part.body)[:part.size])
    except ValueError:
        return MALFORMED


cdef inline object make_plain(const Slot* slot, Part part):
    cdef double real
    cdef int64_t number
    cdef int year, month, day
    if slot.opcode == TEXT or slot.opcode == BYTES:
        return make_content(slot, part)
    if slot.opcode == SIGNED or slot.opcode == NANOS:
        return read_signed(slot, part.body)
    if slot.opcode == UNSIGNED:
        return read_unsigned(slot, part.body)
    if slot.opcode == FLOAT:
        real = read_float(slot, part.body)
        return <object>real if real == real else MALFORMED
    if slot.opcode == BOOL:
        number = <int64_t>read_unsigned(slot, part.body)
        return <object>(number == 1) if number < 2 else MALFORMED
    if slot.opcode == UUID:
        return make_uuid(slot, part)
    if slot.opcode == DATETIME or slot.opcode == TIMEDELTA:
        number = read_signed(slot, part.body)
        return MALFORMED if number % 1000 else make_time(slot, number // 1000)
    if slot.opcode == NAIVE:
        number = read_signed(slot, part.body)
        return make_time(slot, number) if is_in_calendar(number) else MALFORMED
    if slot.opcode == DATE:
        number = read_signed(slot, part.body)
        if not FIRST_DAY <= number <= LAST_DAY:
            return MALFORMED
        year, month, day = calendar_date(number)
        return dt.date_new(year, month, day)
    return make_in_python(slot, part)


cdef inline object make_value(const Slot* slot, Part part):
    if part.body == NULL:
        return None
    value = make_plain(slot, part)
    if slot.members == NULL:
        return value
    cdef PyObject* member = PyDict_GetItemWithError(<object>slot.members, value)
    return MALFORMED if member == NULL else <object>member


cdef inline Py_ssize_t shared_length(bytes left, bytes right) noexcept:
    """How many bytes the two have in common at their start."""
    cdef const char* a = PyBytes_AS_STRING(left)
    cdef const char* b = PyBytes_AS_STRING(right)
    cdef Py_ssize_t length = 0, limit = min(PyBytes_GET_SIZE(left), PyBytes_GET_SIZE(right))
    while length + 8 <= limit and memcmp(a + length, b + length, 8) == 0:
        length += 8
    while length < limit and a[length] == b[length]:
        length += 1
    return length


@cython.final
@cython.auto_pickle(False)
cdef class Unpacker:
    """Reads the keys of `fields`, each after `prefix`. Anything else is a `DecodeError`."""

    cdef tuple fields
    cdef tuple tables
    cdef bytes prefix
    cdef Slot* slots
    cdef Py_ssize_t count
    cdef bint gives_members
    cdef object reference

    def __cinit__(self, fields, bytes prefix not None = b"", enumerations=None):
        self.fields = tuple(fields)
        self.tables = member_tables(self.fields, enumerations)
        self.prefix = prefix
        self.slots = plan_slots(self.fields, self.tables)
        self.count = len(self.fields)
        self.gives_members = bool(enumerations)
        self.reference = pure_unpack.Unpacker(self.fields, prefix, enumerations)

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef tuple read(self, object key, tuple neighbour, Py_ssize_t shared):
        """Values that end within the first `shared` bytes are reused from `neighbour`."""
        if type(key) is not bytes:
            return self.reference.unpack(key)
        cdef Bytes start = <Bytes>PyBytes_AS_STRING(key)
        cdef Bytes end = start + PyBytes_GET_SIZE(key)
        cdef Bytes at = skip_prefix(start, end, self.prefix)
        cdef tuple values = PyTuple_New(self.count)
        cdef Part part
        cdef Py_ssize_t i
        # Only an enum's member can be part of a cycle, so otherwise spare the collector the visit.
        if self.count and not self.gives_members:
            PyObject_GC_UnTrack(<void*>values)
        for i in range(self.count):
            if at != NULL:
                at = find_part(&self.slots[i], i == 0, at, end, &part)
            if at == NULL:
                break
            if at - start < shared:
                value = <object>PyTuple_GET_ITEM(neighbour, i)
            else:
                value = make_value(&self.slots[i], part)
                if value is MALFORMED:
                    at = NULL
                    break
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, i, value)
        return values if at == end else self.reference.unpack(key)

    def unpack(self, key):
        return self.read(key, None, 0)

    def unpack_many(self, keys):
        cdef list unpacked = []
        cdef tuple values = None
        cdef Py_ssize_t shared
        previous = None
        for key in keys:
            shared = 0
            if type(key) is bytes and type(previous) is bytes:
                shared = shared_length(<bytes>previous, <bytes>key)
            values = self.read(key, values, shared)
            unpacked.append(values)
            previous = key
        return unpacked

    cdef inline object find_end(self, object key, Py_ssize_t count):
        if type(key) is not bytes or not 0 <= count <= self.count:
            return self.reference.end_of(key, count)
        cdef Bytes start = <Bytes>PyBytes_AS_STRING(key)
        cdef Bytes end = start + PyBytes_GET_SIZE(key)
        cdef Bytes at = skip_parts(self.slots, count, skip_prefix(start, end, self.prefix), end)
        if at == NULL:
            return self.reference.end_of(key, count)
        return at - start

    def end_of(self, key, Py_ssize_t count):
        return self.find_end(key, count)

    def ends_of(self, keys, Py_ssize_t count):
        return [self.find_end(key, count) for key in keys]

    def follow(self, list keys not None, list values not None, bytes prefix not None):
        cdef list targets = []
        cdef bytes key, value
        cdef Bytes at, end
        cdef Py_ssize_t row, size = len(prefix)
        if len(keys) != len(values):
            return self.reference.follow(keys, values, prefix)
        for row in range(len(keys)):
            key, value = keys[row], values[row]
            at = <Bytes><const char*>key
            end = at + len(key)
            at = skip_parts(self.slots, self.count, skip_prefix(at, end, self.prefix), end)
            if at == NULL:
                return self.reference.follow(keys, values, prefix)
            if at == end:
                at = <Bytes><const char*>value
                end = at + len(value)
            else:
                at += 1
            target = PyBytes_FromStringAndSize(NULL, size + (end - at))
            memcpy(PyBytes_AS_STRING(target), PyBytes_AS_STRING(prefix), size)
            memcpy(PyBytes_AS_STRING(target) + size, at, end - at)
            targets.append(target)
        return targets
