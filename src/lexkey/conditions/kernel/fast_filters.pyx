"""Tests one field of stored rows, compiled. `pure_filters` states the contract.

Rows that are malformed or unusual, and values of the rarer types, go to the pure twin.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from lexkey.keys.kernel.parts cimport Bytes, skip_parts, skip_prefix
from lexkey.keys.kernel.plan cimport Slot, plan_slots
from lexkey.values.kernel.msgpack cimport (
    ARRAY, BINARY, MAP, NATURAL, NEGATIVE, NIL, STRING, TRUTH, Item, as_date, as_float, as_naive,
    as_timestamp, as_uuid, read_item, read_name, skip_value,
)

from lexkey.conditions.kernel import pure_filters
from lexkey.keys.kinds import KINDS
from lexkey.values.codec import RAW_BYTES

cdef enum Outcome:
    FAILS, PASSES, UNSURE

cdef enum Type:
    ANYTHING, INTEGER, FLOAT, BOOL, TEXT, BYTES, UUID, DATETIME, NAIVE, DATE, OTHER

cdef dict TYPES = {
    "": ANYTHING, "int": INTEGER, "float": FLOAT, "bool": BOOL, "str": TEXT, "bytes": BYTES,
    "uuid": UUID, "datetime": DATETIME, "naive": NAIVE, "date": DATE,
}


cdef inline bint is_past_odd(list cuts, Bytes cell, Py_ssize_t size) noexcept:
    """Whether an odd number of the cuts, which are sorted bytes, are at or below the cell."""
    cdef Py_ssize_t low = 0, high = PyList_GET_SIZE(cuts), middle, cut_size
    cdef int order
    while low < high:
        middle = (low + high) >> 1
        cut_size = PyBytes_GET_SIZE(<object>PyList_GET_ITEM(cuts, middle))
        order = memcmp(
            PyBytes_AS_STRING(<object>PyList_GET_ITEM(cuts, middle)), cell, min(size, cut_size)
        )
        if order < 0 or (order == 0 and cut_size <= size):
            low = middle + 1
        else:
            high = middle
    return low & 1


cdef inline void write_number(bint is_negative, uint64_t bits, unsigned char* cell) noexcept:
    """Nine bytes that sort as the number does."""
    cdef int i
    cell[0] = not is_negative
    for i in range(8):
        cell[1 + i] = bits >> (56 - 8 * i) & 0xFF


cdef inline void write_float(double value, unsigned char* cell) noexcept:
    cdef uint64_t bits = 0
    if value != 0:
        memcpy(&bits, &value, 8)
    write_number(value < 0, ~bits if value < 0 else bits, cell)


cdef bytes cell_of(str type_name, object value):
    """Bytes that sort as the value does, as `ValueTest.judge_item` makes them."""
    cdef unsigned char[9] cell
    if type_name == "bytes":
        return value
    if type_name == "float":
        write_float(value, cell)
    else:
        if type_name != "int":
            value = KINDS[type_name].cell(value)
        if type(value) is bytes:
            return value
        write_number(value < 0, value + 2**64 if value < 0 else value, cell)
    return PyBytes_FromStringAndSize(<char*>cell, 9)


cdef inline bytes blank_mask(bytes mask, list rows):
    if len(mask) != len(rows):
        raise ValueError("the mask does not have a byte for each row")
    blank = PyBytes_FromStringAndSize(NULL, len(mask))
    memset(PyBytes_AS_STRING(blank), 0, len(mask))
    return blank


@cython.final
@cython.auto_pickle(False)
cdef class KeyTest:
    cdef tuple fields
    cdef bytes prefix
    cdef list cuts
    cdef Slot* slots

    def __cinit__(self, fields, bytes prefix not None, cuts):
        self.fields = tuple(fields)
        self.prefix = prefix
        self.cuts = [bytes(cut) for cut in cuts]
        self.slots = plan_slots(self.fields[:len(self.fields) - 1], None)

    def __dealloc__(self):
        PyMem_Free(self.slots)

    def __call__(self, bytes mask not None, list keys not None, values):
        cdef bytes passed = blank_mask(mask, keys), key
        cdef const char* chosen = mask
        cdef Py_ssize_t row, before = len(self.fields) - 1
        cdef Bytes at, end
        for row in range(len(mask)):
            if not chosen[row]:
                continue
            key = keys[row]
            at = <Bytes><const char*>key
            end = at + len(key)
            at = skip_parts(self.slots, before, skip_prefix(at, end, self.prefix), end)
            if at == NULL or (before and at == end):
                return pure_filters.KeyTest(self.fields, self.prefix, self.cuts)(mask, keys, values)
            at += before > 0
            PyBytes_AS_STRING(passed)[row] = is_past_odd(self.cuts, at, end - at)
        return passed


@cython.final
@cython.auto_pickle(False)
cdef class ValueTest:
    cdef Type type
    cdef list cuts
    cdef bint lowest, null, nan, narrow, of_items, wants_item, is_raw, is_foreign
    cdef bytes name  # None if the stored value is the field, and not a map that has it.
    cdef bytes default
    cdef tuple arguments

    def __cinit__(self, row, column, is_lenient, passing):
        self.arguments = row, column, is_lenient, passing
        self.type = TYPES.get(passing.type, OTHER)
        self.cuts = [] if self.type == OTHER else [
            cell_of(passing.type, value) + b"\0" * (side > 0) for value, side in passing.edges
        ]
        self.lowest, self.null, self.nan = passing.lowest, passing.null, passing.nan
        self.narrow = passing.narrow
        self.of_items, self.wants_item = passing.items is not None, passing.items is True
        self.is_foreign = row.is_foreign
        if row.value_name is None:
            self.name = passing.field.encode()
            self.default = row.defaults.get(passing.field)
        else:
            self.is_raw = row.types[passing.field] == RAW_BYTES

    cdef inline Outcome judge_cell(self, Bytes cell, Py_ssize_t size) noexcept:
        return PASSES if is_past_odd(self.cuts, cell, size) != self.lowest else FAILS

    cdef inline Outcome judge_item(self, const Item* item) noexcept:
        cdef unsigned char[16] cell
        cdef double real
        cdef int64_t count
        cdef Type type = self.type
        if item.family == NIL:
            return PASSES if self.null else FAILS
        if type == ANYTHING:
            return PASSES if self.lowest else FAILS
        if (type == TEXT and item.family == STRING) or (type == BYTES and item.family == BINARY):
            return self.judge_cell(item.body, item.number)
        if type == UUID and as_uuid(item, cell):
            return self.judge_cell(cell, 16)
        if type == FLOAT and as_float(item, &real):
            if real != real:
                return PASSES if self.nan else FAILS
            write_float(<double><float>real if self.narrow else real, cell)
        elif (
            (type == INTEGER and (item.family == NATURAL or item.family == NEGATIVE))
            or (type == BOOL and item.family == TRUTH)
        ):
            write_number(item.family == NEGATIVE, item.number, cell)
        elif (
            (type == DATETIME and as_timestamp(item, &count))
            or (type == NAIVE and as_naive(item, &count))
            or (type == DATE and as_date(item, &count))
        ):
            write_number(count < 0, <uint64_t>count, cell)
        else:
            return UNSURE
        return self.judge_cell(cell, 9)

    cdef inline Outcome judge_field(self, Bytes at, Bytes end) noexcept:
        cdef Item item
        cdef Outcome outcome
        cdef uint64_t left
        at = read_item(at, end, &item)
        if at == NULL:
            return UNSURE
        if not self.of_items or item.family == NIL:
            return self.judge_item(&item)
        if item.family != ARRAY:
            return UNSURE
        left = item.number
        while left:
            at = read_item(at, end, &item)
            outcome = UNSURE if at == NULL else self.judge_item(&item)
            if outcome != FAILS:
                return outcome if outcome == UNSURE or self.wants_item else FAILS
            left -= 1
        return FAILS if self.wants_item else PASSES

    cdef inline Outcome judge(self, Bytes at, Bytes end) noexcept:
        cdef Item item
        cdef uint64_t left
        if self.is_foreign:
            return UNSURE
        if self.is_raw:
            return self.judge_cell(at, end - at)
        if self.name is None:
            return self.judge_field(at, end)
        cdef const char* name = PyBytes_AS_STRING(self.name)
        cdef uint64_t size = PyBytes_GET_SIZE(self.name)
        at = read_item(at, end, &item)
        if at == NULL or item.family != MAP:
            return UNSURE
        left = item.number
        while left:
            at = read_name(at, end, &item)
            if at == NULL:
                return UNSURE
            if item.number == size and memcmp(item.body, name, size) == 0:
                return self.judge_field(at, end)
            at = skip_value(at, end)
            if at == NULL:
                return UNSURE
            left -= 1
        if self.default is None:
            return UNSURE
        at = <Bytes>PyBytes_AS_STRING(self.default)
        return self.judge_field(at, at + PyBytes_GET_SIZE(self.default))

    def __call__(self, bytes mask not None, keys, list values not None):
        cdef bytes passed = blank_mask(mask, values), unsure = None, value
        cdef const char* chosen = mask
        cdef Py_ssize_t row
        cdef Bytes at
        cdef Outcome outcome
        for row in range(len(mask)):
            if not chosen[row]:
                continue
            value = values[row]
            at = <Bytes><const char*>value
            outcome = self.judge(at, at + len(value))
            if outcome == PASSES:
                PyBytes_AS_STRING(passed)[row] = 1
            elif outcome == UNSURE:
                if unsure is None:
                    unsure = blank_mask(mask, values)
                PyBytes_AS_STRING(unsure)[row] = 1
        if unsure is not None:
            unsure = pure_filters.ValueTest(*self.arguments)(unsure, keys, values)
            for row in range(len(mask)):
                PyBytes_AS_STRING(passed)[row] |= unsure[row]
        return passed
