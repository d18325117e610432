# Numbers as the bits of their parts. Each `*_bits` returns whether the number fits the width.

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef inline void store_bits(unsigned char* out, uint64_t bits, Py_ssize_t width) noexcept:
    """Write the lowest `width` bytes, big-endian."""
    cdef Py_ssize_t i
    if width == 8:  # A constant count, so that the compiler emits one store.
        for i in range(8):
            out[i] = <unsigned char>(bits >> (56 - 8 * i))
    else:
        for i in range(width):
            out[i] = <unsigned char>(bits >> (8 * (width - 1 - i)))


cdef inline bint count_bits(
    int64_t number, Py_ssize_t width, bint is_signed, uint64_t* bits
) noexcept:
    bits[0] = <uint64_t>number
    if is_signed:
        bits[0] += <uint64_t>1 << (8 * width - 1)
    elif number < 0:
        return False
    return width == 8 or not bits[0] >> (8 * width)


cdef inline bint int_bits(object value, Py_ssize_t width, bint is_signed, uint64_t* bits) except -1:
    """`value` must be an int."""
    cdef int overflow
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow > 0 and not is_signed and width == 8 and not value >> 64:
        bits[0] = <uint64_t>value
        return True
    return not overflow and count_bits(number, width, is_signed, bits)


cdef inline bint float_bits(double number, Py_ssize_t width, uint64_t* bits) noexcept:
    """False for NaN; and in 4 bytes for all beyond the largest finite float, even infinity."""
    cdef uint64_t plain, sign = <uint64_t>1 << (8 * width - 1)
    cdef uint32_t narrow_bits
    cdef float narrow
    if number != number:
        return False
    if width == 4:
        if fabs(number) > FLT_MAX:
            return False
        narrow = <float>number
        memcpy(&narrow_bits, &narrow, 4)
        plain = narrow_bits
    else:
        memcpy(&plain, &number, 8)
    bits[0] = ~plain if plain & sign else plain ^ sign
    return True
