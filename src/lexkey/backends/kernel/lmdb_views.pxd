from lexkey.backends.kernel.lmdb_pairs cimport CheckedPairs, Pairs


cdef class ViewCalls:
    cdef readonly object transaction
    cdef readonly Pairs pairs
    cdef object _apply

    cpdef close(self)


cpdef put_all(pairs, batch)
