cimport cython


@cython.final
cdef class KeyCuts:
    cdef readonly object part
    cdef object _kind, _above, _bottom, _top
    cdef bint _is_float, _descending, _nullable
    cdef Py_ssize_t _length

    @cython.locals(cuts=list, distinct=list)
    cpdef list of(self, passing)
