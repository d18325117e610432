from lexkey.backends.kernel.chunks cimport FirstKey
from lexkey.backends.kernel.lmdb_pairs cimport CheckedPairs, Pairs


cdef class EnvironmentCalls:
    cdef public object begin, is_family, kind
    cdef public bint is_ending
    cdef readonly set views
    cdef object _forget_view
    cdef FirstKey _first_key

    cpdef read(self)


cdef class BackendCalls:
    cdef public EnvironmentCalls _environment


cdef class ViewCalls:
    # `pairs` has no C type, because its methods are passed on as functions. Cython would cast
    # those to a wrong pointer type, which gcc 14 refuses to compile.
    cdef readonly object transaction, pairs
    cdef object _backend
    cdef FirstKey _first_key


cpdef put_all(pairs, batch)
