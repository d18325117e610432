cimport cython

from lexkey cimport compiled
from lexkey.backends cimport checksums
from lexkey.backends.kernel.chunks cimport pump_iterator

cdef Py_ssize_t _CHUNK_BYTES, _TREE_SIZE


@cython.locals(key=bytes)
cdef _check_order(list keys, bytes previous, bint reverse)


cdef class Pairs:
    cdef readonly object transaction
    cdef object _is_family, _cursor, _find
    cdef bytes _below, _above

    cdef _own_cursor(self)

    @cython.locals(value=bytes)
    cpdef get(self, bytes key)

    cdef bint _is_hidden(self, bytes key, bytes value) except -1

    @cython.locals(keys=list, values=list, value=bytes, place=Py_ssize_t)
    cpdef read(self, bytes start, bytes stop, bint reverse, Py_ssize_t limit, bint with_values)

    @cython.locals(key=bytes)
    cpdef delete_range(self, bytes start, bytes stop)


cdef bytes _stored(bytes key, bytes value)
cpdef bytes sound_value(bytes key, bytes stored)


@cython.locals(key=bytes, stored=bytes)
cdef bytes _sound_key(tuple pair)


cdef class CheckedPairs(Pairs):
    cdef _seek(self, bytes key, bint reverse=*)
    cdef _check_absent(self, bytes key)

    @cython.locals(stored=bytes)
    cpdef get(self, bytes key)

    @cython.locals(
        pair=tuple, key=bytes, stored=bytes, bound=bytes, previous=bytes, size=Py_ssize_t
    )
    cpdef read(self, bytes start, bytes stop, bint reverse, Py_ssize_t limit, bint with_values)

    @cython.locals(key=bytes)
    cpdef delete_range(self, bytes start, bytes stop)
