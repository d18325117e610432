cimport cython


@cython.locals(i=Py_ssize_t)
cpdef list chosen(list items, bytes mask)
cpdef tuple kept(tuple rows, bytes mask)
cpdef tuple filtered(tuple rows, filters)


@cython.final
cdef class RowFilter:
    cdef object _view, _index, _key_filters, _row_filters, _first_entries
    cdef bint _with_values
    cdef readonly bint walks_values

    cdef tuple _own_rows(self, list walked, list values)
