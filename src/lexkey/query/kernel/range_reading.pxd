cimport cython

cimport lexkey.query.kernel.plan as plan


cdef class RangeReading:
    cdef readonly object moment, view, query, backend, resolved, layout, index, now
    cdef object _router, _scope
    cdef readonly bint repeats_rows, is_whole_range

    @cython.locals(prepared=plan.Plan, seeks=plan.Seeks)
    cpdef plan.Seeks bind_plan(self)
    @cython.locals(seeks=plan.Seeks, reverse=bint)
    cpdef rows(self, selected, limit, bint with_values, bint backwards=*)
