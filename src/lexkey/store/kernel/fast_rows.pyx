"""The store's loops over rows, compiled. `pure_rows` states the contract."""

cimport cython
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


@cython.final
@cython.auto_pickle(False)
cdef class RoundTrips:
    cdef object checked, pack, unpack, exact
    cdef bytes header
    cdef Py_ssize_t longest

    def __cinit__(self, checked, pack, unpack, longest, exact=None, bytes header not None = b""):
        self.checked, self.pack, self.unpack = checked, pack, unpack
        self.longest, self.exact, self.header = longest, exact, header

    cdef tuple round_trip(self, value):
        cdef bytes data
        if self.exact is None or type(value) is self.exact:
            try:
                data = self.pack(value)
                if len(data) <= self.longest and data.startswith(self.header):
                    copy = self.unpack(data)
                    if copy == value:
                        return data, copy
            except Exception:
                pass  # `checked` meets it again, and explains it.
        return self.checked(value)

    def encode(self, value):
        return self.round_trip(value)[0]

    def encode_many(self, values):
        cdef list stored = [], copies = []
        for value in values:
            data, copy = self.round_trip(value)
            stored.append(data)
            copies.append(copy)
        return stored, copies
