cimport cython

cdef Py_ssize_t _CHUNK_ROWS, _GROWTH, _NO_LIMIT


@cython.locals(i=Py_ssize_t)
cpdef list chosen(list items, bytes mask)
cpdef tuple kept(tuple rows, bytes mask)
cpdef tuple filtered(tuple rows, filters)


@cython.final
cdef class RowFilter:
    cdef object _view, _index, _key_filters, _row_filters, _first_entries
    cdef readonly bint walks_values, fetches_rows, drops_rows

    cdef tuple _own_rows(self, list walked, list values)


@cython.final
cdef class RangeRows:
    cdef RowFilter _keep
    cdef object _start, _stop, _fetching
    cdef bint _reverse, _has_more
    cdef Py_ssize_t _size, _most, _left, _spare, _walked, _passed

    @cython.locals(keep=RowFilter, size=Py_ssize_t, walked=list)
    cdef tuple _read(self)
