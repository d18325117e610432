cimport cython

from lexkey cimport compiled

cdef Py_ssize_t _CHUNK_BYTES, _LARGEST_KEPT

cdef list _new_list()
cdef bint _is_past(bytes key, bytes bound, bint reverse) except -1


@cython.locals(keys=list, values=list, key=bytes, value=bytes, size=Py_ssize_t)
cpdef tuple pump_iterator(rows, bytes bound, bint reverse, Py_ssize_t limit, bint with_values)


@cython.locals(keys=list, values=list, current=bytes, content=bytes, size=Py_ssize_t)
cpdef tuple pump_cursor(valid, key, value, step, bytes bound, bint reverse, Py_ssize_t limit)


@cython.locals(chunk=tuple, each=bytes, size=Py_ssize_t)
cpdef list read_ranges(read, ranges, reverse, limit, with_values)


@cython.locals(value=bytes, size=Py_ssize_t)
cpdef list look_up(get, keys)


@cython.final
cdef class FirstKey:
    cdef tuple _kept

    cpdef get(self, get, key, moment)
    cpdef get_many(self, get, keys, moment)
