cimport cython

from lexkey cimport compiled


@cython.locals(key=bytes, head=bytes, finds_the_row=bint, room=Py_ssize_t)
cpdef tuple read_ends(
    end_of, depth, whole, tail, bint reverse, bint from_top, bint with_values, rest,
    Py_ssize_t count, read,
)
