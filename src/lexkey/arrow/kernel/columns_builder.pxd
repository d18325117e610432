# Builds the buffers of one Arrow column. Each row gets exactly one call of a `put_` function,
# in order, and there are as many rows as `start_column` was told.

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from lexkey.keys.kernel.plan cimport BOOL, Slot

cdef struct Column:
    const Slot* slot
    unsigned char* nulls  # a set bit for each null; NULL until the first
    int64_t* offsets  # NULL if the width is fixed
    unsigned char* data
    Py_ssize_t size
    Py_ssize_t capacity
    Py_ssize_t rows
    Py_ssize_t filled


cdef inline void* zeroed(Py_ssize_t count, Py_ssize_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline void free_column(Column* column) noexcept:
    PyMem_Free(column.nulls)
    PyMem_Free(column.offsets)
    PyMem_Free(column.data)


cdef inline unsigned char* reserve(Column* column, Py_ssize_t size) except NULL:
    """Where `size` more bytes of data may be written."""
    cdef void* grown
    if column.capacity - column.size < size:
        grown = PyMem_Realloc(column.data, 2 * column.capacity + size)
        if grown == NULL:
            raise MemoryError
        column.data = <unsigned char*>grown
        column.capacity = 2 * column.capacity + size
    return column.data + column.size


cdef inline int start_column(Column* column, const Slot* slot, Py_ssize_t rows) except -1:
    """`column` must be all zeros, and be freed even if this fails."""
    column.slot = slot
    column.rows = rows
    if slot.opcode == BOOL:
        column.size = column.capacity = (rows + 7) // 8
    else:
        # Numbers get all their room now. Strings of any width get theirs from `reserve`.
        column.capacity = 8 * rows
    column.data = <unsigned char*>zeroed(column.capacity, 1)
    if slot.width == 0:
        column.offsets = <int64_t*>zeroed(rows, sizeof(int64_t))
    return 0


cdef inline void put_bool(Column* column, bint value) noexcept:
    column.data[column.filled >> 3] |= value << (column.filled & 7)
    column.filled += 1


cdef inline void put_number(Column* column, uint64_t bits) noexcept:
    """Keep as many low bytes as the column is wide, which is at most 8."""
    cdef Py_ssize_t width = column.slot.width
    if width == 8:
        (<uint64_t*>column.data)[column.filled] = bits
    elif width == 4:
        (<uint32_t*>column.data)[column.filled] = <uint32_t>bits
    elif width == 2:
        (<uint16_t*>column.data)[column.filled] = <uint16_t>bits
    else:
        column.data[column.filled] = <uint8_t>bits
    column.size += width
    column.filled += 1


cdef inline void put_float(Column* column, double value) noexcept:
    if column.slot.width == 8:
        (<double*>column.data)[column.filled] = value
    else:
        (<float*>column.data)[column.filled] = <float>value
    column.size += column.slot.width
    column.filled += 1


cdef inline void put_reserved(Column* column, Py_ssize_t size) noexcept:
    """Take the bytes that were written where `reserve` said as the next value."""
    column.size += size
    column.filled += 1
    if column.offsets != NULL:
        column.offsets[column.filled] = column.size


cdef inline int put_bytes(Column* column, const unsigned char* content, Py_ssize_t size) except -1:
    memcpy(reserve(column, size), content, size)
    put_reserved(column, size)
    return 0


cdef inline bint put_cell(Column* column, bytes cell) except -1:
    """Take data that Python made, unless it is None or not as wide as the column."""
    if cell is None or (column.slot.width and len(cell) != column.slot.width):
        return False
    return put_bytes(column, <const unsigned char*><const char*>cell, len(cell)) == 0


cdef inline int put_null(Column* column) except -1:
    if column.nulls == NULL:
        column.nulls = <unsigned char*>zeroed(column.rows // 8, 1)
    column.nulls[column.filled >> 3] |= 1 << (column.filled & 7)
    if column.slot.opcode == BOOL:
        put_bool(column, False)
    else:
        memset(reserve(column, column.slot.width), 0, column.slot.width)
        put_reserved(column, column.slot.width)
    return 0


cdef inline bint is_utf8(const unsigned char* content, Py_ssize_t size) except -1:
    cdef unsigned char seen = 0
    cdef Py_ssize_t i
    for i in range(size):
        seen |= content[i]
    if seen < 0x80:
        return True
    try:
        PyUnicode_DecodeUTF8(<char*>content, size, NULL)
    except UnicodeDecodeError:
        return False
    return True


cdef inline tuple finish_column(Column* column):
    """The `Buffers` of the pure twin."""
    cdef Py_ssize_t i, rows = column.rows
    validity = None
    if column.nulls != NULL:
        for i in range((rows + 7) // 8):
            column.nulls[i] ^= 0xFF
        column.nulls[rows >> 3] &= (1 << (rows & 7)) - 1
        validity = PyBytes_FromStringAndSize(<char*>column.nulls, (rows + 7) // 8)
    data = PyBytes_FromStringAndSize(<char*>column.data, column.size)
    if column.offsets == NULL:
        return validity, data
    return validity, PyBytes_FromStringAndSize(<char*>column.offsets, 8 * (rows + 1)), data
