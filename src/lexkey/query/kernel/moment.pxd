cdef class Moment:
    cdef readonly object moment, view, query, backend, resolved, layout, index, now
    cdef readonly bint repeats_rows, is_whole_range
