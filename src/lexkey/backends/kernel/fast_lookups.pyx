"""Looks up several keys, compiled. `pure_lookups` states the contract."""

from lexkey.backends import contract

cdef Py_ssize_t CHUNK_BYTES = contract.CHUNK_BYTES
cdef Py_ssize_t LARGEST_KEPT = 1 << 16


def look_up(get, keys):
    cdef list values = []
    cdef bytes value
    cdef Py_ssize_t size = 0
    for key in keys:
        value = get(key)
        values.append(value)
        if value is not None:
            size += len(value)
            if size >= CHUNK_BYTES:
                break
    return values


cdef class FirstKey:
    cdef object key
    cdef bytes value
    cdef unsigned long long moment

    cpdef get(self, get, key, unsigned long long moment):
        if self.key is key and self.moment == moment:
            return self.value
        cdef bytes value = get(key)
        if value is None or len(value) <= LARGEST_KEPT:
            self.key, self.moment, self.value = key, moment, value
        return value

    def get_many(self, get, keys, unsigned long long moment):
        cdef list values = []
        for key in keys:
            values.append(get(key) if values else self.get(get, key, moment))
        return values
