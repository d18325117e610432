cimport cython

from lexkey.query.kernel.decoding cimport Decoder
from lexkey.query.kernel.filtering cimport RangeRows, RowFilter
from lexkey.query.kernel.iteration cimport Iteration
from lexkey.query.kernel.plan cimport Plan, Seeks


cdef class RangeReading:
    cdef readonly object moment, view, query, backend, resolved, layout, index, now
    cdef object _router, _scope
    cdef readonly bint repeats_rows, is_whole_range

    cpdef Decoder decoder(self, wanted)

    @cython.locals(prepared=Plan)
    cpdef Seeks bind_plan(self)

    @cython.locals(reverse=bint)
    cpdef rows(self, selected, limit, bint with_values, bint backwards=*)
