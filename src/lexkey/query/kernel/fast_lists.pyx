"""Loops over the lists of a chunk, compiled. `pure_lists` states the contract."""

from cpython.object cimport Py_TYPE, PyTypeObject

cdef extern from "Python.h":
    bint PyType_IS_GC(PyTypeObject*)
    bint PyObject_GC_IsTracked(object)
    void PyObject_GC_UnTrack(void*)


cdef inline bint may_join_a_cycle(object item) noexcept:
    # An untracked dict or Struct can be tracked later; an untracked tuple never is.
    if type(item) is tuple:
        return PyObject_GC_IsTracked(item)
    return PyType_IS_GC(Py_TYPE(item))


def pair_up(list keys not None, list values not None):
    if len(keys) != len(values):
        raise ValueError("there are not as many values as keys")
    cdef Py_ssize_t i
    for i in range(len(keys)):
        key, value = keys[i], values[i]
        pair = key, value
        if not may_join_a_cycle(key) and not may_join_a_cycle(value):
            PyObject_GC_UnTrack(<void*>pair)  # Spare the collector the visit.
        keys[i] = pair
    return keys


def chosen(list items not None, bytes mask not None):
    cdef const char* flags = mask
    cdef Py_ssize_t i
    return [items[i] for i in range(min(len(items), len(mask))) if flags[i]]
