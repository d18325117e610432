cimport cython

from lexkey.conditions.kernel.cuts cimport KeyCuts


@cython.locals(found=list, n=Py_ssize_t)
cdef list _between_cuts(list spans, list cuts)


@cython.final
cdef class Seeks:
    cdef readonly object keys, pinned
    cdef readonly list ranges, fields, skips, key_tests, key_filters, row_tests, row_filters
    cdef readonly bint needs_values


@cython.final
cdef class Plan:
    cdef readonly object keys
    cdef object _fixed
    cdef tuple _fields
    cdef list _stored, _key_parts, _row_parts
    cdef dict _cuts
    cdef bint _needs_values, _is_empty

    @cython.locals(seeks=Seeks, sets=dict, parts=tuple, is_single=bint)
    cpdef Seeks bind(self, span, test)

    @cython.locals(spans=list, names=list, fields=tuple, count=Py_ssize_t, cuts=KeyCuts)
    cdef Seeks _expand(self, dict sets, position, span)
