cimport cython

cdef list _NO_ITEMS, _last_ending
cdef object _END


@cython.final
cdef class Iteration:
    cdef object _engine, _scope, _view, _chunks, _decode, _checked_at
    cdef list _items
    cdef Py_ssize_t _position

    cdef bint _advance(self) except -1
    cpdef close(self)
