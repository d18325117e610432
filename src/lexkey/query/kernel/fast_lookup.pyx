"""Reading one row by its key, compiled. `pure_lookup` states the contract."""

cimport cython

from lexkey.query.points import stored_values


@cython.final
@cython.auto_pickle(False)
cdef class Lookup:
    cdef object router, resolver

    def __cinit__(self, router, resolver):
        self.router, self.resolver = router, resolver

    def __reduce__(self):
        return self.router.__reduce__()

    def get(self, key, default=None):
        """The value or record of a key, or `default`."""
        resolved, (stored,) = stored_values(self.router, self.resolver, [key])
        return default if stored is None else resolved.codec.decode(stored)
