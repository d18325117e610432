cimport cython


@cython.final
cdef class RowEncoder:
    cdef object _layout, _codec, _encode, _pack, _key_values
    cdef list _indexers
    cdef bint _is_table, _is_raw, _can_index

    cdef _distinct(self, list keys, list values, on_conflict)
    cdef _pairs(self, items, on_conflict)
    cdef tuple _slice(self, records, Py_ssize_t first_row)
    cdef _records(self, items, on_conflict)


@cython.locals(encoder=RowEncoder)
cpdef encode(resolved, items, on_conflict)
