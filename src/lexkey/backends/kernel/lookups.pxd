cimport cython

cdef Py_ssize_t _CHUNK_BYTES, _LARGEST_KEPT


@cython.locals(value=bytes, size=Py_ssize_t)
cpdef list look_up(get, keys)


@cython.final
cdef class FirstKey:
    cdef tuple _kept

    cpdef get(self, get, key, moment)
