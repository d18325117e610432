"""Reads one row of each series in a range, compiled. `pure_series` states the contract."""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.string cimport memcmp

from lexkey.backends import contract
from lexkey.query.kernel.pure_series import Ends
from lexkey.structures.byte_range import NOTHING, ByteRange


cdef inline bint is_below(bytes key, bytes stop) except -1:
    if stop is None:
        return True
    cdef Py_ssize_t common = min(len(key), len(stop))
    cdef int order = memcmp(PyBytes_AS_STRING(key), PyBytes_AS_STRING(stop), common)
    return order < 0 or (order == 0 and len(key) < len(stop))


def read_ends(
    end_of, depth, whole, tail, bint reverse, bint from_top, bint with_values, rest,
    Py_ssize_t count, read,
):
    cdef list ranges = [], keys = [], values = []
    cdef bytes start, stop, key, head, low, high
    cdef bytes low_tail = tail[0], high_tail = tail[1], after = whole[1]
    cdef bint finds_the_row = tail == whole and reverse == from_top
    cdef Py_ssize_t room = contract.CHUNK_BYTES
    start, stop = rest
    while count and room > 0 and is_below(start, stop):
        chunk = read(start, stop, reverse, 1, with_values and finds_the_row)
        if not chunk[0]:
            return Ends(ranges, keys, values), NOTHING
        key = chunk[0][0]
        head = key[: end_of(key, depth)]
        low, high = head + low_tail, head + high_tail
        low = start if is_below(low, start) else low
        high = high if is_below(high, stop) else stop
        if is_below(low, high):
            if not finds_the_row:
                chunk = read(low, high, from_top, 1, with_values)
            if chunk[0]:
                ranges.append((low, high))
                keys.append(chunk[0][0])
                room -= len(chunk[0][0])
                if with_values:
                    values.append(chunk[1][0])
                    room -= len(chunk[1][0])
        if reverse:
            stop = head
        else:
            start = head + after
        count -= 1
    return Ends(ranges, keys, values), ByteRange(start, stop)
