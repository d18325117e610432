"""Readies rows for a commit, compiled. `pure_sort` states the contract.

Keys share long prefixes, and comparing two means fetching both. So rows are sorted by a word that
holds the first seven bytes in which they differ, and those that tie on it by the next such word.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy

from lexkey.structures.kernel import pure_sort

cdef extern from "Python.h":
    const char* content "PyBytes_AS_STRING"(PyObject*) nogil
    Py_ssize_t length "PyBytes_GET_SIZE"(PyObject*) nogil

cdef enum:
    WORD_BYTES = 7
    DEEPEST = 16  # Keys that nest further are compared whole, to bound the recursion.

cdef struct Row:
    uint64_t word
    PyObject* key
    Py_ssize_t position


cdef inline int compare_keys(PyObject* a, PyObject* b) noexcept nogil:
    cdef int order = memcmp(content(a), content(b), min(length(a), length(b)))
    return order if order else (length(a) > length(b)) - (length(a) < length(b))


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Row* a = <const Row*>left
    cdef const Row* b = <const Row*>right
    return compare_keys(a.key, b.key) or (a.position > b.position) - (a.position < b.position)


cdef bint is_sorted(const Row* rows, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i
    for i in range(1, count):
        if compare(&rows[i - 1], &rows[i]) > 0:
            return False
    return True


cdef Py_ssize_t shared_length(const Row* rows, Py_ssize_t count, Py_ssize_t known) noexcept:
    """How many bytes all the keys start with, given that it is at least `known`."""
    cdef const char* first = content(rows[0].key)
    cdef Py_ssize_t i, at, shared = length(rows[0].key)
    for i in range(1, count):
        if shared <= known:
            break
        shared, at = min(shared, length(rows[i].key)), known
        while at < shared and content(rows[i].key)[at] == first[at]:
            at += 1
        shared = min(shared, at)
    return shared


cdef inline uint64_t word_at(PyObject* key, Py_ssize_t offset) noexcept:
    """Seven bytes, padded with zeros, and then how many are real."""
    cdef Py_ssize_t i, size = min(length(key) - offset, <Py_ssize_t>WORD_BYTES)
    cdef uint64_t word = size
    for i in range(size):
        word |= <uint64_t><unsigned char>content(key)[offset + i] << (56 - 8 * i)
    return word


cdef void sort_by_word(Row* rows, Row* spare, Py_ssize_t count) noexcept:
    """A merge sort, so that runs which are in order already cost next to nothing."""
    if count < 2:
        return
    cdef Py_ssize_t half = count // 2
    sort_by_word(rows, spare, half)
    sort_by_word(rows + half, spare, count - half)
    if rows[half - 1].word <= rows[half].word:
        return
    memcpy(spare, rows, half * sizeof(Row))
    cdef Row* left = spare
    cdef Row* right = rows + half
    cdef Row* out = rows
    cdef bint take_right
    while left < spare + half and right < rows + count:
        take_right = right.word < left.word
        out[0] = (right if take_right else left)[0]
        right += take_right
        left += 1 - take_right
        out += 1
    memcpy(out, left, (spare + half - left) * sizeof(Row))


cdef void sort(Row* rows, Row* spare, Py_ssize_t count, Py_ssize_t offset, int depth) noexcept:
    """Stably sort keys that have their first `offset` bytes in common."""
    if is_sorted(rows, count):
        return
    if depth == DEEPEST:
        qsort(rows, count, sizeof(Row), compare)
        return
    cdef Py_ssize_t i, start = 0
    offset = shared_length(rows, count, offset)
    for i in range(count):
        rows[i].word = word_at(rows[i].key, offset)
    sort_by_word(rows, spare, count)
    for i in range(1, count + 1):
        if i == count or rows[i].word != rows[start].word:
            if i - start > 1:
                sort(rows + start, spare, i - start, offset + WORD_BYTES, depth + 1)
            start = i


def longest(strings):
    cdef Py_ssize_t size = 0
    cdef bytes string
    for string in strings:
        size = max(size, len(string))
    return size


def present_rows(keys, values):
    cdef dict rows = {}
    cdef Py_ssize_t position = 0
    if len(keys) != len(values):
        return pure_sort.present_rows(keys, values)
    for key in keys:
        value = values[position]
        position += 1
        if value is not None:
            rows[key] = value
    return rows


def sort_rows(list keys not None, list values not None):
    cdef list sorted_keys = [], sorted_values = []
    # Nothing below runs Python code, so the keys can be borrowed.
    cdef Py_ssize_t i, count = len(keys)
    cdef bint is_rising = True
    if len(values) != count:
        return pure_sort.sort_rows(keys, values)
    for i in range(count):
        if type(keys[i]) is not bytes:
            return pure_sort.sort_rows(keys, values)
        if is_rising and i:
            is_rising = compare_keys(<PyObject*>keys[i - 1], <PyObject*>keys[i]) < 0
    if is_rising:
        return keys, values
    cdef Row* rows = <Row*>PyMem_Malloc((count + count // 2) * sizeof(Row))
    if rows == NULL:
        raise MemoryError
    try:
        for i in range(count):
            rows[i].key, rows[i].position = <PyObject*>keys[i], i
        sort(rows, rows + count, count, 0, 0)
        for i in range(count):
            if i + 1 == count or compare_keys(rows[i].key, rows[i + 1].key):
                sorted_keys.append(<object>rows[i].key)
                sorted_values.append(values[rows[i].position])
    finally:
        PyMem_Free(rows)
    return sorted_keys, sorted_values
