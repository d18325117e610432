# The C forms of the helpers at the end of `compiled.py`.

from cpython.bytes cimport PyBytes_AS_STRING
from cpython.object cimport Py_TYPE, PyTypeObject
from libc.string cimport memcmp

cdef extern from "Python.h":
    bint PyType_IS_GC(PyTypeObject*)
    bint PyObject_GC_IsTracked(object)
    void untrack "PyObject_GC_UnTrack"(object)


cdef inline bint is_below(bytes key, bytes stop) except -1:
    if stop is None:
        return True
    cdef Py_ssize_t common = min(len(key), len(stop))
    cdef int order = memcmp(PyBytes_AS_STRING(key), PyBytes_AS_STRING(stop), common)
    return order < 0 or (order == 0 and len(key) < len(stop))


cdef inline bint may_join_a_cycle(object item) noexcept:
    # An untracked dict or Struct can be tracked later; an untracked tuple never is.
    if type(item) is tuple:
        return PyObject_GC_IsTracked(item)
    return PyType_IS_GC(Py_TYPE(item))
