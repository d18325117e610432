cimport cython

from lexkey cimport compiled


@cython.locals(ends=list, n=Py_ssize_t)
cpdef list heads_of(layout, list keys, depth)


@cython.locals(
    chunk=tuple, key=bytes, head=bytes, low=bytes, top=bytes, finds_the_row=bint, room=Py_ssize_t,
    ranges=list, keys=list, values=list,
)
cpdef tuple read_ends(
    end_of, depth, tuple whole, tuple tail, bint reverse, bint from_top, bint with_values,
    rest, Py_ssize_t count, read,
)
