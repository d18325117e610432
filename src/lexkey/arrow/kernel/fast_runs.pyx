# cython: boundscheck=False, wraparound=False
"""Arithmetic on the buffers of Arrow columns, compiled. The pure twin states the contract."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memchr, memcmp, memset


cdef extern from "Python.h":
    const int PY_BIG_ENDIAN

ctypedef fused Number:
    int64_t
    uint64_t
    double


cdef bytes room_for_runs(const int64_t[::1] ends, Py_ssize_t length, Py_ssize_t item_size):
    """A buffer with an item for each run. It first checks that the runs are safe to read."""
    cdef int64_t start = 0
    cdef Py_ssize_t run
    for run in range(ends.shape[0]):
        if not start <= ends[run] <= length:
            raise ValueError("a run lies outside its values")
        start = ends[run]
    return PyBytes_FromStringAndSize(NULL, ends.shape[0] * item_size)


def floor_to(const int64_t[::1] values not None, int64_t width, int64_t phase):
    if not 0 <= phase < width:
        raise ValueError("the phase must be from 0 to less than the width")
    cdef bytes result = PyBytes_FromStringAndSize(NULL, values.shape[0] * 8)
    cdef int64_t* floors = <int64_t*>PyBytes_AS_STRING(result)
    cdef int64_t value, excess, floor = phase
    cdef Py_ssize_t place
    for place in range(values.shape[0]):
        value = values[place]
        # Times usually come in order, so most share the last one's floor and need no division.
        if value < floor or <uint64_t>value - <uint64_t>floor >= <uint64_t>width:
            excess = value % width
            if excess < 0:
                excess += width
            excess -= phase
            if excess < 0:
                excess += width
            if value < INT64_MIN + excess:
                raise OverflowError("a floor does not fit 64 bits")
            floor = value - excess
        floors[place] = floor
    return result


def sum_floats(const double[::1] values not None, const int64_t[::1] ends not None):
    cdef bytes result = room_for_runs(ends, values.shape[0], 8)
    cdef double* sums = <double*>PyBytes_AS_STRING(result)
    cdef double total
    cdef Py_ssize_t run, place, start = 0
    for run in range(ends.shape[0]):
        total = 0
        for place in range(start, ends[run]):
            total += values[place]
        sums[run] = total
        start = ends[run]
    return result


def sum_integers(const uint64_t[::1] words not None, str kind, const int64_t[::1] ends not None):
    cdef bint is_wide = kind == "i128", is_signed = kind == "i64"
    cdef bytes result = room_for_runs(ends, words.shape[0] >> is_wide, 16)
    cdef uint64_t* sums = <uint64_t*>PyBytes_AS_STRING(result)
    cdef uint64_t low, high, word
    cdef Py_ssize_t run, place, start = 0
    cdef Py_ssize_t low_at = PY_BIG_ENDIAN, high_at = 1 - PY_BIG_ENDIAN
    for run in range(ends.shape[0]):
        low = high = 0
        for place in range(start, ends[run]):
            if is_wide:
                word = words[2 * place + low_at]
                high += words[2 * place + high_at]
            else:
                word = words[place]
                if is_signed:
                    high -= word >> 63
            low += word
            high += low < word
        sums[2 * run + low_at] = low
        sums[2 * run + high_at] = high
        start = ends[run]
    return result


cdef inline bint is_less(Number left, Number right) noexcept:
    if Number is double:
        return left < right or (right != right and left == left)
    else:
        return left < right


cdef bytes extremes(const Number[::1] values, const int64_t[::1] ends, bint greatest):
    cdef bytes result = room_for_runs(ends, values.shape[0], 8)
    cdef int64_t* places = <int64_t*>PyBytes_AS_STRING(result)
    cdef Py_ssize_t run, place, best, start = 0
    for run in range(ends.shape[0]):
        best = start if start < ends[run] else -1
        for place in range(start + 1, ends[run]):
            if greatest:
                if is_less(values[best], values[place]):
                    best = place
            elif is_less(values[place], values[best]):
                best = place
        places[run] = best
        start = ends[run]
    return result


def find_extremes(values, const int64_t[::1] ends not None, bint greatest):
    code = memoryview(values).format
    if code == "d":
        return extremes[double](values, ends, greatest)
    if code == "Q":
        return extremes[uint64_t](values, ends, greatest)
    return extremes[int64_t](values, ends, greatest)


cdef inline void mark_sized(
    char* marks, const unsigned char* data, Py_ssize_t length, Py_ssize_t size
) noexcept:
    cdef Py_ssize_t row
    for row in range(length - 1):
        marks[row] |= memcmp(data + row * size, data + (row + 1) * size, size) != 0


cdef int mark_changes(
    char* marks, Py_ssize_t length, const unsigned char[::1] data, sizes
) except -1:
    """Mark each row whose value differs from the next row's."""
    cdef const int64_t[::1] offsets
    cdef Py_ssize_t row, size
    if isinstance(sizes, int):
        size = sizes
        if length and not 0 <= size <= data.shape[0] // length:
            raise ValueError("a run lies outside its values")
        # With a constant size, the compiler compares words and calls nothing.
        if size == 8:
            mark_sized(marks, &data[0], length, 8)
        elif size == 4:
            mark_sized(marks, &data[0], length, 4)
        else:
            mark_sized(marks, &data[0], length, size)
        return 0
    offsets = sizes
    if offsets.shape[0] != length + 1:
        raise ValueError("a run lies outside its values")
    room_for_runs(offsets, data.shape[0], 0)
    for row in range(length - 1):
        size = offsets[row + 1] - offsets[row]
        if size != offsets[row + 2] - offsets[row + 1] or memcmp(
            &data[offsets[row]], &data[offsets[row + 1]], size
        ):
            marks[row] = 1
    return 0


def find_runs(Py_ssize_t length, columns, encoded):
    cdef bytearray marked = bytearray(length)
    cdef char* marks = marked
    cdef char* found
    cdef Py_ssize_t run, start = 0
    cdef const int32_t[::1] run_ends
    cdef int32_t offset
    cdef int64_t end
    for run_ends, offset in encoded:
        for run in range(run_ends.shape[0]):
            end = <int64_t>run_ends[run] - offset
            if 0 < end <= length:
                marks[end - 1] = 1
    for data, sizes in columns:
        mark_changes(marks, length, data, sizes)
    if length:
        marks[length - 1] = 1
    cdef Py_ssize_t count = marked.count(1)
    cdef bytes result = PyBytes_FromStringAndSize(NULL, count * 8)
    cdef int64_t* ends = <int64_t*>PyBytes_AS_STRING(result)
    for run in range(count):
        found = <char*>memchr(marks + start, 1, length - start)
        start = ends[run] = found - marks + 1
    return result


def locate(const int32_t[::1] run_ends not None, int32_t offset, const int64_t[::1] rows not None):
    cdef bytes result = PyBytes_FromStringAndSize(NULL, rows.shape[0] * 8)
    cdef int64_t* places = <int64_t*>PyBytes_AS_STRING(result)
    cdef Py_ssize_t row, run = 0
    for row in range(rows.shape[0]):
        while run < run_ends.shape[0] and <int64_t>run_ends[run] - offset <= rows[row]:
            run += 1
        places[row] = run
    return result


def gather(const int64_t[::1] groups not None, Py_ssize_t count):
    cdef bytes ordered = PyBytes_FromStringAndSize(NULL, groups.shape[0] * 8)
    cdef bytes ended = PyBytes_FromStringAndSize(NULL, count * 8)
    cdef int64_t* order = <int64_t*>PyBytes_AS_STRING(ordered)
    cdef int64_t* ends = <int64_t*>PyBytes_AS_STRING(ended)
    cdef Py_ssize_t row, group, size, start = 0
    memset(ends, 0, count * 8)
    for row in range(groups.shape[0]):
        if not 0 <= groups[row] < count:
            raise ValueError("a group's number is out of range")
        ends[groups[row]] += 1
    # Each group's size becomes its start, which placing its rows then moves to its end.
    for group in range(count):
        size = ends[group]
        ends[group] = start
        start += size
    for row in range(groups.shape[0]):
        order[ends[groups[row]]] = row
        ends[groups[row]] += 1
    return ordered, ended
