"""Columns to the stored keys or values that they were taken from, compiled.

A cell of a kind that has no branch here goes to the pure twin, which states the contract. So does
a row that is out of range. The buffers come from disk, so every place in them is checked.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint64_t

from lexkey.keys.kernel.plan cimport BYTES, PYTHON, TEXT, UUID, Slot, plan_slots
from lexkey.packed.kernel.assembly_cells cimport (
    MOST_BESIDE_STRING, Bytes, Out, key_part, put_big_endian, put_bytes, value_item,
)

from lexkey.keys.field import Field
from lexkey.packed.kernel import pure_assembly

cdef enum:
    NUMBERS, VALID, OFFSETS, DATA

cdef struct Column:
    Py_buffer[4] buffers  # as in `Cells`; one that is None stays all zeros
    const Slot* slot  # NULL for cells that are kept as given
    Bytes head
    Py_ssize_t head_size
    Py_ssize_t strings  # -1 in a column of numbers


@cython.final
@cython.auto_pickle(False)
cdef class Template:
    cdef tuple heads, fields, planned
    cdef Slot* slots
    cdef bint is_key
    cdef object reference

    def __cinit__(self, heads, fields, bint is_key):
        self.heads, self.fields, self.is_key = tuple(heads), tuple(fields), is_key
        self.reference = pure_assembly.Template(self.heads, self.fields, is_key)
        self.planned = tuple([field or Field("", "bytes") for field in self.fields])
        self.slots = plan_slots(self.planned, None)

    def __dealloc__(self):
        PyMem_Free(self.slots)


cdef Py_ssize_t longest_string(Column* column) except -1:
    cdef const int64_t* offsets = <const int64_t*>column.buffers[OFFSETS].buf
    cdef Py_ssize_t i, longest = 0
    for i in range(column.strings):
        if not 0 <= offsets[i] <= offsets[i + 1] <= column.buffers[DATA].len:
            raise ValueError("a column's strings are outside its data")
        longest = max(longest, offsets[i + 1] - offsets[i])
    return longest


cdef Out put_in_python(
    Out out, const Slot* slot, Bytes content, Py_ssize_t size, bint is_key
) except? NULL:
    cell = (<const char*>content)[:size]
    cdef bytes written = pure_assembly.write_cell(<object>slot.field, cell, is_key)
    if len(written) > MOST_BESIDE_STRING + 2 * size:
        return NULL
    return put_bytes(out, <Bytes><const char*>written, len(written))


cdef inline Out put_cell(Out out, const Column* column, Py_ssize_t row, bint is_key) except? NULL:
    cdef const Slot* slot = column.slot
    cdef Bytes valid = <Bytes>column.buffers[VALID].buf, content = NULL
    cdef uint64_t bits = (<const uint64_t*>column.buffers[NUMBERS].buf)[row]
    cdef const int64_t* offsets = <const int64_t*>column.buffers[OFFSETS].buf
    cdef Py_ssize_t size = 0
    if valid != NULL and not valid[row]:
        if slot == NULL or (is_key and not slot.nullable):
            return NULL
        return put_big_endian(out, slot.inversion if is_key else 0xC0, 1)
    if column.strings >= 0:
        if bits >= <uint64_t>column.strings:
            return NULL
        size = offsets[bits + 1] - offsets[bits]
        content = <Bytes>column.buffers[DATA].buf + offsets[bits] if size else <Bytes>b""
    if slot == NULL:
        return put_bytes(out, content, size)
    if slot.opcode == PYTHON:
        return put_in_python(out, slot, content, size, is_key) if column.strings >= 0 else NULL
    if is_key:
        return key_part(out, slot, bits, content, size)
    return value_item(out, slot, bits, content, size)


@cython.final
@cython.auto_pickle(False)
cdef class Assembled:
    cdef Template template
    cdef tuple cells
    cdef Column* columns
    cdef Py_ssize_t width, count, room

    def __cinit__(self, Template template not None, columns, Py_ssize_t count):
        self.template, self.cells, self.count = template, tuple(columns), count
        if len(self.cells) != len(template.fields) or count < 0:
            raise ValueError("the columns are not those of the template")
        self.columns = <Column*>PyMem_Calloc(len(self.cells) + 1, sizeof(Column))
        if self.columns == NULL:
            raise MemoryError
        self.width = len(self.cells)
        for place in range(self.width):
            self.take_column(place)

    cdef take_column(self, Py_ssize_t place):
        cdef Column* column = &self.columns[place]
        cdef bytes head = self.template.heads[place]
        cdef const Slot* slot = &self.template.slots[place]
        cdef int i
        cells = self.cells[place]
        for i in range(4):
            if cells[i] is not None:
                PyObject_GetBuffer(cells[i], &column.buffers[i], PyBUF_SIMPLE)
        if self.template.fields[place] is not None:
            column.slot = slot
        column.head, column.head_size = <Bytes><const char*>head, len(head)
        column.strings = column.buffers[OFFSETS].len // 8 - 1
        cdef bint takes_strings = (
            slot.opcode == TEXT or slot.opcode == BYTES or slot.opcode == UUID
            or (slot.opcode == PYTHON and not (<object>slot.field).traits.cell_type)
        )
        if (
            column.buffers[NUMBERS].len // 8 < self.count
            or (cells[VALID] is not None and column.buffers[VALID].len < self.count)
            or takes_strings != (column.strings >= 0)
        ):
            raise ValueError("a column lacks some of its cells")
        self.room += len(head) + MOST_BESIDE_STRING + 2 * longest_string(column)

    def __dealloc__(self):
        cdef Py_ssize_t place, i
        for place in range(self.width):
            for i in range(4):
                PyBuffer_Release(&self.columns[place].buffers[i])
        PyMem_Free(self.columns)

    def __len__(self):
        return self.count

    cdef bytes row(self, Py_ssize_t row, Out room):
        cdef Out out = room
        cdef const Column* column
        cdef Py_ssize_t place
        for place in range(self.width):
            column = &self.columns[place]
            out = put_bytes(out, column.head, column.head_size)
            out = put_cell(out, column, row, self.template.is_key)
            if out == NULL:
                return pure_assembly.Assembled(self.template.reference, self.cells, self.count)[row]
        return PyBytes_FromStringAndSize(<char*>room, out - room)

    def __getitem__(self, place):
        cdef Py_ssize_t first, stop, step, i
        cdef Out room = <Out>PyMem_Malloc(self.room + 1)
        if room == NULL:
            raise MemoryError
        try:
            if type(place) is slice:
                first, stop, step = place.indices(self.count)
                return [
                    self.row(first + i * step, room) for i in range(len(range(first, stop, step)))
                ]
            i = place
            if not -self.count <= i < self.count:
                raise IndexError("there is no such row")
            return self.row(i + self.count if i < 0 else i, room)
        finally:
            PyMem_Free(room)
