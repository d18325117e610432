cimport cython

from lexkey cimport compiled

cdef list _pair_up(list keys, list values)


@cython.final
cdef class Decoder:
    cdef object _keys, _unpack, _decode, _columns
    cdef bint _gives_keys
    cdef readonly bint with_values

    cpdef _read(self, keys, values)
