cimport cython

cdef Py_ssize_t _SMALL


@cython.final
cdef class BoundedPacker:
    cdef object _pack, _field_names
    cdef Py_ssize_t _most
    cdef int _deepest
    cdef dict _names

    @cython.locals(size=Py_ssize_t, names=tuple)
    cdef Py_ssize_t _size(self, value, int depth, dict known) except -1

    cdef Py_ssize_t _within(self, Py_ssize_t size) except -1
