cimport cython


@cython.final
cdef class HandleWriter:
    cdef object _router, _resolver, _apply, _clock, _definition_key

    cpdef store(self, change)
