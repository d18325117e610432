"""Reading one row by its key, compiled. `pure_lookup` states the contract."""

cimport cython


@cython.final
@cython.auto_pickle(False)
cdef class Lookup:
    cdef object resolver, router, pack, read_latest
    cdef dict scopes
    cdef bint is_raw

    def __cinit__(self, resolver):
        self.resolver, self.router = resolver, resolver.router
        self.pack = resolver.keys.packer.pack
        self.scopes, self.read_latest = self.router.scopes, self.router.engine.get
        self.is_raw = resolver.current[1].unchecked is bytes  # Only a table's codec can change.

    def get(self, key, default=None):
        """The value or record of a key, or `default`."""
        resolver = self.resolver
        if resolver.epoch is not self.router.epoch:
            resolver.refresh()
        packed = self.pack(key)
        stored = self.router.get(packed) if self.scopes else self.read_latest(packed)
        if stored is None:
            return default
        if self.is_raw:
            return stored
        reader = resolver.current[1]
        try:
            return reader.unchecked(stored)
        except Exception:
            pass  # `decode` meets it again, and explains it.
        return reader.decode(stored)
