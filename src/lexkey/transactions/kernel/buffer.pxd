cimport cython


cdef class Buffer:
    cdef readonly object stored, backend
    cdef public list _deferred
    cdef dict _puts
    cdef object _sorted

    @cython.locals(least_key=Py_ssize_t, most_key=Py_ssize_t, most_value=Py_ssize_t)
    cpdef put_many(self, rows, owner)
