"""Stored keys and MessagePack scalars to the buffers of Arrow columns, compiled.

Only usual, well-formed rows are read here. A batch with any other goes to the pure twin, which
states the contract.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp

from lexkey.arrow.kernel.columns_builder cimport (
    Column, finish_column, free_column, is_utf8, put_bool, put_bytes, put_cell, put_float,
    put_null, put_number, put_reserved, reserve, start_column, zeroed,
)
from lexkey.arrow.kernel.columns_msgpack cimport take
from lexkey.keys.kernel.parts cimport (
    Bytes, Part, find_part, read_content, read_float, read_signed, read_unsigned, skip_prefix,
)
from lexkey.keys.kernel.plan cimport (
    BOOL, BYTES, DATE, DATETIME, FIRST_DAY, FLOAT, LAST_DAY, NAIVE, NANOS, PYTHON, SIGNED, TEXT,
    TIMEDELTA, UNSIGNED, UUID, Slot, is_in_calendar, plan_slots,
)
from lexkey.values.kernel.msgpack cimport (
    ARRAY, MAP, NIL, Item, big_endian, read_item, read_name, skip_value,
)

from lexkey.arrow.kernel import pure_columns


def total_size(list strings not None):
    cdef Py_ssize_t size = 0
    cdef bytes string
    for string in strings:
        size += len(string)
    return size


cdef bint take_part_in_python(Column* column, Part part) except -1:
    body = (<const char*>part.body)[:part.size]
    return put_cell(column, pure_columns.key_cell(<object>column.slot.field, body))


cdef inline bint take_part(Column* column, Part part) except -1:
    """Put a key's part in the column, if it is well formed."""
    cdef const Slot* slot = column.slot
    cdef unsigned char* content
    cdef Py_ssize_t size
    cdef int64_t number
    cdef double real
    if part.body == NULL:
        put_null(column)
    elif slot.opcode == TEXT or slot.opcode == BYTES or slot.opcode == UUID:
        if not (slot.escaped or slot.inversion):
            if slot.opcode == TEXT and not is_utf8(part.body, part.size):
                return False
            return put_bytes(column, part.body, part.size) == 0
        content = reserve(column, part.size)
        size = read_content(slot, part, content)
        if size < 0 or (slot.opcode == TEXT and not is_utf8(content, size)):
            return False
        put_reserved(column, size)
    elif slot.opcode == FLOAT:
        real = read_float(slot, part.body)
        if real != real:
            return False
        put_float(column, real)
    elif slot.opcode == UNSIGNED:
        put_number(column, read_unsigned(slot, part.body))
    elif slot.opcode == BOOL:
        number = <int64_t>read_unsigned(slot, part.body)
        if number > 1:
            return False
        put_bool(column, number == 1)
    elif slot.opcode == SIGNED or slot.opcode == NANOS:
        put_number(column, <uint64_t>read_signed(slot, part.body))
    elif slot.opcode == DATETIME or slot.opcode == TIMEDELTA:
        number = read_signed(slot, part.body)
        if number % 1000:
            return False
        put_number(column, <uint64_t>(number // 1000))
    elif slot.opcode == NAIVE:
        number = read_signed(slot, part.body)
        if not is_in_calendar(number):
            return False
        put_number(column, <uint64_t>number)
    elif slot.opcode == DATE:
        number = read_signed(slot, part.body)
        if not FIRST_DAY <= number <= LAST_DAY:
            return False
        put_number(column, <uint64_t>number)
    else:
        return take_part_in_python(column, part)
    return True


@cython.auto_pickle(False)
cdef class _Columns:
    """Reads rows of bytes into a column for each field. A subclass says how to read one row."""

    cdef tuple fields
    cdef Slot* slots
    cdef Py_ssize_t count
    cdef object reference

    cdef plan(self, tuple fields, reference):
        self.fields = fields
        self.slots = plan_slots(fields, None)
        self.count = len(fields)
        self.reference = reference

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef bint take_row(self, Column* columns, Py_ssize_t row, Bytes at, Bytes end) except -1:
        """Put exactly one value in each column, or at most one and return False."""
        return False

    cdef bint take_rows(self, Column* columns, list rows, Py_ssize_t count) except -1:
        cdef Py_ssize_t row
        cdef Bytes start
        for row in range(count):
            stored = rows[row]
            if type(stored) is not bytes:
                return False
            start = <Bytes>PyBytes_AS_STRING(stored)
            if not self.take_row(columns, row, start, start + PyBytes_GET_SIZE(stored)):
                return False
        return True

    def read(self, list rows not None):
        cdef Py_ssize_t i, count = len(rows)
        cdef Column* columns = <Column*>zeroed(self.count, sizeof(Column))
        try:
            for i in range(self.count):
                start_column(&columns[i], &self.slots[i], count)
            if self.take_rows(columns, rows, count):
                return [finish_column(&columns[i]) for i in range(self.count)]
        finally:
            for i in range(self.count):
                free_column(&columns[i])
            PyMem_Free(columns)
        return self.reference.read(rows)


@cython.final
@cython.auto_pickle(False)
cdef class KeyColumns(_Columns):
    cdef bytes prefix

    def __cinit__(self, fields, bytes prefix not None = b""):
        cdef tuple planned = tuple(fields)
        self.prefix = prefix
        self.plan(planned, pure_columns.KeyColumns(planned, prefix))

    cdef bint take_row(self, Column* columns, Py_ssize_t row, Bytes at, Bytes end) except -1:
        cdef Py_ssize_t i
        cdef Part part
        at = skip_prefix(at, end, self.prefix)
        if at == NULL:
            return False
        for i in range(self.count):
            at = find_part(&self.slots[i], i == 0, at, end, &part)
            if at == NULL or not take_part(&columns[i], part):
                return False
        return at == end


cdef bint take_item_in_python(Column* column, Bytes at, Bytes stop) except -1:
    message = (<const char*>at)[:stop - at]
    return put_cell(column, pure_columns.value_cell(<object>column.slot.field, message))


cdef inline bint take_item(Column* column, const Item* item, Bytes at, Bytes stop) except -1:
    """Put the item that was read from `at` to `stop` in the column, if it is a scalar that fits."""
    if column.slot.opcode != PYTHON or item.family == NIL:
        return take(column, item)
    return item.family != ARRAY and item.family != MAP and take_item_in_python(column, at, stop)


cdef inline bint take_message(Column* column, Bytes at, Bytes end) except -1:
    cdef Item item
    # A float 64 for a column of them, as in most time series, only has its bytes reordered.
    if end - at == 9 and at[0] == 0xCB and column.slot.opcode == FLOAT and column.slot.width == 8:
        put_number(column, big_endian(at + 1, 8))
        return True
    return read_item(at, end, &item) == end and take_item(column, &item, at, end)


cdef enum:
    FEW_NAMES = 16  # Comparing with this many is quicker than making bytes to look up.


cdef inline unsigned char name_hash(Bytes name, uint64_t size) noexcept:
    """Quick, and enough to rule out most of the fields that are not wanted."""
    return (31 * size + 7 * name[0] + name[size - 1]) & 0xFF if size else 0


@cython.final
@cython.auto_pickle(False)
cdef class ValueColumns(_Columns):
    cdef tuple defaults  # None for bare values
    cdef tuple names
    cdef dict places
    cdef unsigned char[256] name_hashes  # Nonzero at the `name_hash` of each field's name.

    def __cinit__(self, fields, defaults=None):
        cdef tuple planned = tuple(fields)
        self.defaults = None if defaults is None else tuple(defaults)
        self.names = tuple([field.name.encode() for field in planned])
        self.places = {name: place for place, name in enumerate(self.names)}
        for name in self.names:
            self.name_hashes[name_hash(<Bytes><const char*>name, len(name))] = 1
        # The twin refuses a wrong number of fields or defaults.
        self.plan(planned, pure_columns.ValueColumns(planned, self.defaults))

    cdef Py_ssize_t place_of(self, const Item* key, Py_ssize_t likely) except -2:
        """The field that a map's key names, or -1."""
        cdef bytes name
        if not self.name_hashes[name_hash(key.body, key.number)]:
            return -1
        if likely < self.count:
            name = self.names[likely]
            if <uint64_t>len(name) == key.number and not memcmp(<char*>name, key.body, key.number):
                return likely
        if self.count > FEW_NAMES:
            return self.places.get((<const char*>key.body)[:key.number], -1)
        for likely in range(self.count):
            name = self.names[likely]
            if <uint64_t>len(name) == key.number and not memcmp(<char*>name, key.body, key.number):
                return likely
        return -1

    cdef bint take_row(self, Column* columns, Py_ssize_t row, Bytes at, Bytes end) except -1:
        if self.defaults is None:
            return take_message(columns, at, end)
        cdef Item item
        cdef Py_ssize_t place, likely = 0
        cdef bytes default
        cdef Bytes start
        at = read_item(at, end, &item)
        if at == NULL or item.family != MAP:
            return False
        cdef uint64_t entries = item.number
        while entries:
            entries -= 1
            at = read_name(at, end, &item)
            if at == NULL:
                return False
            place = self.place_of(&item, likely)
            if place < 0:
                at = skip_value(at, end)
                if at == NULL:
                    return False
                continue
            start = at
            at = read_item(start, end, &item)
            if at == NULL or columns[place].filled != row:
                return False
            if not take_item(&columns[place], &item, start, at):
                return False
            likely = place + 1
        if at != end:
            return False
        for place in range(self.count):
            if columns[place].filled == row:
                default = self.defaults[place]
                if default is None:
                    return False
                at = <Bytes><const char*>default
                if not take_message(&columns[place], at, at + len(default)):
                    return False
        return True
