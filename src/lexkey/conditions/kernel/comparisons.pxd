cimport cython

cdef dict _BOUNDS


@cython.locals(op=str, given=tuple, values=list)
cpdef tuple checked_values(comparison, row)
cpdef comparison_test(op, name, type_, list values, narrow, bint outcome)
cpdef checked_test(condition, row, bint outcome=*)
