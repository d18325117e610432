"""Collects a chunk from an engine, compiled. `pure_chunks` states the contract."""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.string cimport memcmp

from lexkey.backends import contract

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

cdef Py_ssize_t CHUNK_BYTES = contract.CHUNK_BYTES


cdef inline list list_for_bytes():
    """Bytes cannot be part of a cycle, so spare the collector the visit."""
    cdef list strings = []
    PyObject_GC_UnTrack(<void*>strings)
    return strings


cdef inline bint is_past(bytes key, bytes bound, bint reverse) except -1:
    if bound is None:
        return False
    cdef Py_ssize_t common = min(len(key), len(bound))
    cdef int order = memcmp(PyBytes_AS_STRING(key), PyBytes_AS_STRING(bound), common)
    return (order < 0 or (order == 0 and len(key) < len(bound))) == reverse


cpdef tuple pump_iterator(rows, bytes bound, bint reverse, Py_ssize_t limit, bint with_values):
    cdef list keys = list_for_bytes(), values = list_for_bytes()
    cdef bytes key, value = None
    cdef Py_ssize_t size = 0
    for row in rows:
        if with_values:
            key, value = row
        else:
            key = row
        if is_past(key, bound, reverse):
            break
        keys.append(key)
        size += len(key)
        if with_values:
            values.append(value)
            size += len(value)
        if len(keys) >= limit or size >= CHUNK_BYTES:
            return keys, values, True
    return keys, values, False


def pump_cursor(valid, key, value, step, bytes bound, bint reverse, Py_ssize_t limit):
    cdef list keys = list_for_bytes(), values = list_for_bytes()
    cdef bytes current, content
    cdef Py_ssize_t size = 0
    while valid is None or valid():
        current = key()
        if current is None or is_past(current, bound, reverse):
            break
        keys.append(current)
        size += len(current)
        if value is not None:
            content = value()
            values.append(content)
            size += len(content)
        if len(keys) >= limit or size >= CHUNK_BYTES:
            return keys, values, True
        step()
    return keys, values, False


def read_lmdb(cursor, bytes start, bytes stop, bint reverse, Py_ssize_t limit, bint with_values):
    cdef bytes key, bound = start if reverse else stop
    if not reverse:
        found = cursor.set_range(start)
    else:
        found = cursor.prev() if stop is not None and cursor.set_range(stop) else cursor.last()
    if not found:
        return [], [], False
    if limit > 1:
        rows = cursor.iterprev(True, with_values) if reverse else cursor.iternext(True, with_values)
        return pump_iterator(rows, bound, reverse, limit, with_values)
    key = cursor.key()
    if is_past(key, bound, reverse):
        return [], [], False
    return [key], [cursor.value()] if with_values else [], True


def read_ranges(read, ranges, reverse, limit, with_values):
    cdef list chunks = []
    cdef tuple chunk
    cdef bytes each
    cdef Py_ssize_t size = 0
    for start, stop in ranges:
        chunk = read(start, stop, reverse, limit, with_values)
        chunks.append(chunk)
        for each in chunk[0]:
            size += len(each)
        for each in chunk[1]:
            size += len(each)
        if size >= CHUNK_BYTES:
            break
    return chunks
