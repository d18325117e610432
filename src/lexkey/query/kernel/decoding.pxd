cimport cython

from lexkey cimport compiled

cpdef list pair_up(list keys, list values)


@cython.final
cdef class Decoder:
    cdef object _read, _read_naming
    cdef readonly bint with_values
