"""The `encode_*` functions and `Encoder`, compiled.

Only values of the exact built-in types are written here, if they fit. Every other value goes to
the pure twin, so conversions and errors cannot differ from its own.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.exc cimport PyErr_Clear
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject, PyTypeObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from lexkey.encoding.kernel.numbers cimport float_bits, int_bits, store_bits

from lexkey.encoding import composite, scalars
from lexkey.encoding.key import LexKey

cdef extern from "Python.h":
    """
    /* As bytes.__new__ makes an instance of a subclass, whose hash is not yet known. */
    static PyObject* new_bytes_of(PyTypeObject* type, Py_ssize_t size) {
        PyObject* made = type->tp_alloc(type, size);
        _Py_COMP_DIAG_PUSH
        _Py_COMP_DIAG_IGNORE_DEPR_DECLS
        if (made) ((PyBytesObject*)made)->ob_shash = -1;
        _Py_COMP_DIAG_POP
        return made;
    }
    """
    object new_bytes_of(PyTypeObject*, Py_ssize_t)
    const char* utf8_or_null "PyUnicode_AsUTF8AndSize"(object, Py_ssize_t*)

cdef object key_type = LexKey


cdef inline bytes bits_part(uint64_t bits, Py_ssize_t width):
    cdef bytes part = PyBytes_FromStringAndSize(NULL, width)
    store_bits(<unsigned char*>PyBytes_AS_STRING(part), bits, width)
    return part


cdef bytes pure_part(object value, str letter, Py_ssize_t width):
    """What the pure twin makes of a number that is not of the exact type, or does not fit."""
    return getattr(scalars, f"encode_{letter}{8 * width}")(value)


cdef inline bytes integer_part(object value, Py_ssize_t width, bint is_signed):
    cdef uint64_t bits
    if type(value) is int and int_bits(value, width, is_signed, &bits):
        return bits_part(bits, width)
    return pure_part(value, "i" if is_signed else "u", width)


cdef inline bytes float_part(object value, Py_ssize_t width):
    cdef uint64_t bits
    if type(value) is float and float_bits(PyFloat_AS_DOUBLE(value), width, &bits):
        return bits_part(bits, width)
    return pure_part(value, "f", width)


cdef inline const char* utf8_of(object value, Py_ssize_t* size) noexcept:
    """NULL if the value is left to the pure twin."""
    if type(value) is not str:
        return NULL
    cdef const char* content = utf8_or_null(value, size)
    if content == NULL:
        PyErr_Clear()
    return content


cdef inline bytes joined(object parts, bytes ending):
    """The composite of `parts`, and then `ending`."""
    if type(parts) is not tuple and type(parts) is not list:
        return composite.encode_composite(parts) + ending
    cdef PyObject** items = PySequence_Fast_ITEMS(parts)
    cdef Py_ssize_t i, count = PySequence_Fast_GET_SIZE(parts), size = max(count - 1, 0)
    for i in range(count):
        if type(<object>items[i]) is not bytes:
            return composite.encode_composite(parts) + ending
        size += PyBytes_GET_SIZE(<object>items[i])
    cdef bytes key = PyBytes_FromStringAndSize(NULL, size + PyBytes_GET_SIZE(ending))
    cdef char* out = PyBytes_AS_STRING(key)
    for i in range(count):
        if i:
            out[0] = 0
            out += 1
        size = PyBytes_GET_SIZE(<object>items[i])
        memcpy(out, PyBytes_AS_STRING(<object>items[i]), size)
        out += size
    if PyBytes_GET_SIZE(ending):
        memcpy(out, PyBytes_AS_STRING(ending), PyBytes_GET_SIZE(ending))
    return key


def encode_u8(value):
    """Encode an integer from 0 to 255 (u8), big-endian. A bool is refused."""
    return integer_part(value, 1, False)


def encode_u16(value):
    """Encode an integer from 0 to 65535 (u16), big-endian. A bool is refused."""
    return integer_part(value, 2, False)


def encode_u32(value):
    """Encode an integer from 0 to 4294967295 (u32), big-endian. A bool is refused."""
    return integer_part(value, 4, False)


def encode_u64(value):
    """Encode an integer from 0 to 18446744073709551615 (u64), big-endian. A bool is refused."""
    return integer_part(value, 8, False)


def encode_i8(value):
    """Encode an integer from -128 to 127 (i8), big-endian with the sign bit flipped. A bool is
    refused.
    """
    return integer_part(value, 1, True)


def encode_i16(value):
    """Encode an integer from -32768 to 32767 (i16), big-endian with the sign bit flipped. A bool is
    refused.
    """
    return integer_part(value, 2, True)


def encode_i32(value):
    """Encode an integer from -2147483648 to 2147483647 (i32), big-endian with the sign bit flipped.
    A bool is refused.
    """
    return integer_part(value, 4, True)


def encode_i64(value):
    """Encode an integer from -9223372036854775808 to 9223372036854775807 (i64), big-endian with the
    sign bit flipped. A bool is refused.
    """
    return integer_part(value, 8, True)


def encode_time_unix_nanos(value):
    """Encode nanoseconds since 1970-01-01 UTC, as an i64."""
    return integer_part(value, 8, True)


def encode_f32(value):
    """Encode the nearest 32-bit float: all bits inverted if negative, else the sign bit flipped.

    -0.0 sorts before 0.0. NaN, overflow and an integer that Python's float cannot hold exactly are
    refused.
    """
    return float_part(value, 4)


def encode_f64(value):
    """Encode the nearest 64-bit float: all bits inverted if negative, else the sign bit flipped.

    -0.0 sorts before 0.0. NaN, overflow and an integer that Python's float cannot hold exactly are
    refused.
    """
    return float_part(value, 8)


def encode_string(value):
    """Encode text as UTF-8, with no length or terminator. A lone surrogate is refused.

    Warning: NUL is not escaped, and in a composite it looks like a separator.
    """
    cdef Py_ssize_t size
    cdef const char* content = utf8_of(value, &size)
    if content == NULL:
        return scalars.encode_string(value)
    return PyBytes_FromStringAndSize(content, size)


def encode_bytes(value):
    """Encode bytes as they are, with no length or terminator.

    Warning: `00` is not escaped, and in a composite it looks like a separator.
    """
    return value if type(value) is bytes else scalars.encode_bytes(value)


def encode_bool(value):
    """Encode False as `00` and True as `01`. The integers 0 and 1 are refused."""
    return b"\x01" if value is True else b"\x00" if value is False else scalars.encode_bool(value)


def encode_composite(parts):
    """Join encoded parts with one `00` between them and none after. Empty parts are kept.

    Warning: `00` inside a part is not escaped, so `[b"a\\0b", b"c"]` and `[b"a", b"b\\0c"]` are one
    key. `KeySchema` never gives two keys the same bytes.
    """
    return joined(parts, b"")


def encode_first(parts):
    """The composite and then `00`: the lowest key that has these parts and another."""
    return joined(parts, b"\x00")


def encode_last(parts):
    """The composite and then `ff`: above every key that has these parts and another.

    Warning: it is also above the keys whose last given part merely starts the same, so a range from
    `encode_first` to `encode_last` of `acme` holds the rows of `acme2`.
    """
    return joined(parts, b"\xff")


@cython.auto_pickle(False)
cdef class Encoder:
    """Builds one key at a time: `Encoder().write_string("a").write_separator().write_i64(5)`.

    No separator is written unless asked for, and nothing is escaped. A write that raises
    `EncodeError` leaves the buffer as it was. An encoder is not thread-safe.
    """

    cdef unsigned char* data
    cdef Py_ssize_t size
    cdef Py_ssize_t capacity

    def __init__(self):
        self.size = 0

    def __dealloc__(self):
        PyMem_Free(self.data)

    @cython.final
    cdef inline unsigned char* extend(self, Py_ssize_t extra) except NULL:
        """Lengthen the buffer, and return where the new bytes go."""
        cdef void* data
        if extra >= self.capacity - self.size:
            data = PyMem_Realloc(self.data, 2 * self.size + extra + 64)
            if data == NULL:
                raise MemoryError
            self.data, self.capacity = <unsigned char*>data, 2 * self.size + extra + 64
        self.size += extra
        return self.data + self.size - extra

    # Each of these returns the encoder.

    @cython.final
    cdef inline add(self, bytes part):
        memcpy(self.extend(PyBytes_GET_SIZE(part)), PyBytes_AS_STRING(part), PyBytes_GET_SIZE(part))
        return self

    @cython.final
    cdef inline add_integer(self, object value, Py_ssize_t width, bint is_signed):
        cdef uint64_t bits
        if type(value) is not int or not int_bits(value, width, is_signed, &bits):
            return self.add(integer_part(value, width, is_signed))
        store_bits(self.extend(width), bits, width)
        return self

    @cython.final
    cdef inline add_float(self, object value, Py_ssize_t width):
        cdef uint64_t bits
        if type(value) is not float or not float_bits(PyFloat_AS_DOUBLE(value), width, &bits):
            return self.add(float_part(value, width))
        store_bits(self.extend(width), bits, width)
        return self

    def __getstate__(self):
        return self.as_bytes(), getattr(self, "__dict__", None)

    def __setstate__(self, state):
        written, attributes = state
        self.add(scalars.encode_bytes(written))
        if attributes:
            self.__dict__.update(attributes)

    def __len__(self):
        return self.size

    def clear(self):
        """Discard what was written."""
        self.size = 0

    def as_bytes(self):
        """A copy of what was written so far."""
        return PyBytes_FromStringAndSize(<char*>self.data, self.size)

    def freeze(self):
        """Return what was written, and leave the encoder empty."""
        # Allocating can run the collector, and so other code, which may have changed the size.
        cdef Py_ssize_t size = self.size
        key = new_bytes_of(<PyTypeObject*>key_type, size)
        if size:
            memcpy(PyBytes_AS_STRING(key), self.data, size)
        self.size = 0
        return key

    def write_byte(self, value):
        """Append one raw byte, from 0 to 255."""
        return self.add_integer(value, 1, False)

    def write_separator(self):
        """Append `00`, which goes between parts."""
        self.extend(1)[0] = 0x00
        return self

    def write_end_marker(self):
        """Append `ff`."""
        self.extend(1)[0] = 0xFF
        return self

    def write_nil(self):
        """Append the null value, `00`."""
        self.extend(1)[0] = 0x00
        return self

    def write_string(self, value):
        """Append `encode_string(value)`."""
        cdef Py_ssize_t size
        cdef const char* content = utf8_of(value, &size)
        if content == NULL:
            return self.add(scalars.encode_string(value))
        memcpy(self.extend(size), content, size)
        return self

    def write_bytes(self, value):
        """Append `encode_bytes(value)`."""
        return self.add(value if type(value) is bytes else scalars.encode_bytes(value))

    def write_u8(self, value):
        """Append `encode_u8(value)`."""
        return self.add_integer(value, 1, False)

    def write_u16(self, value):
        """Append `encode_u16(value)`."""
        return self.add_integer(value, 2, False)

    def write_u32(self, value):
        """Append `encode_u32(value)`."""
        return self.add_integer(value, 4, False)

    def write_u64(self, value):
        """Append `encode_u64(value)`."""
        return self.add_integer(value, 8, False)

    def write_i8(self, value):
        """Append `encode_i8(value)`."""
        return self.add_integer(value, 1, True)

    def write_i16(self, value):
        """Append `encode_i16(value)`."""
        return self.add_integer(value, 2, True)

    def write_i32(self, value):
        """Append `encode_i32(value)`."""
        return self.add_integer(value, 4, True)

    def write_i64(self, value):
        """Append `encode_i64(value)`."""
        return self.add_integer(value, 8, True)

    def write_time_unix_nanos(self, value):
        """Append `encode_time_unix_nanos(value)`."""
        return self.add_integer(value, 8, True)

    def write_f32(self, value):
        """Append `encode_f32(value)`."""
        return self.add_float(value, 4)

    def write_f64(self, value):
        """Append `encode_f64(value)`."""
        return self.add_float(value, 8)

    def write_bool(self, value):
        """Append `encode_bool(value)`."""
        return self.add(encode_bool(value))

    def write_uuid(self, value):
        """Append `encode_uuid(value)`."""
        return self.add(scalars.encode_uuid(value))

    def write_composite(self, parts):
        """Append `encode_composite(parts)`."""
        return self.add(joined(parts, b""))

    def write_first(self, parts):
        """Append `encode_first(parts)`."""
        return self.add(joined(parts, b"\x00"))

    def write_last(self, parts):
        """Append `encode_last(parts)`."""
        return self.add(joined(parts, b"\xff"))
