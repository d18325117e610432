cimport cython

cdef Py_ssize_t _SMALL
cdef object datetime, is_tracked


@cython.final
cdef class BoundedPacker:
    cdef object _pack, _field_names
    cdef Py_ssize_t _most
    cdef int _deepest
    cdef bint _is_flat
    cdef dict _names

    cdef inline Py_ssize_t _size(self, value, int depth, dict known) except -1

    @cython.locals(size=Py_ssize_t, names=tuple)
    cdef Py_ssize_t _other_size(self, value, int depth, dict known) except -1

    cdef inline Py_ssize_t _within(self, Py_ssize_t size) except -1
