cimport cython


@cython.final
cdef class Known:
    cdef object resolved, definition, pack, unchecked
    cdef bint is_raw

    cdef decode(self, key, stored)


@cython.final
cdef class Lookup:
    cdef object _router, _resolver, _definition_key, _scopes, _read_in_scope, _read_latest
    cdef Known _known

    cdef _learn(self)


@cython.final
cdef class UniqueLookup:
    cdef object _router, _source, _definition_key, _scopes, _read_in_scope, _read_latest
    cdef object _row_prefix
    cdef Known _known

    cdef _learn(self)
