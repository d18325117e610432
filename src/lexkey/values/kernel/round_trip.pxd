cimport cython


@cython.final
cdef class RoundTrips:
    cdef object _checked, _pack, _unpack, _exact
    cdef bytes _header
    cdef Py_ssize_t _longest

    @cython.locals(data=bytes)
    cdef tuple _round_trip(self, value)
