"""Reading one row by its key, compiled. `pure_lookup` states the contract."""

cimport cython


@cython.final
@cython.auto_pickle(False)
cdef class Lookup:
    cdef object binding, session, pack, read_latest
    cdef dict scopes
    cdef bint is_raw

    def __cinit__(self, binding):
        self.binding, self.session = binding, binding.session
        self.pack = binding.keys.packer.pack
        self.scopes, self.read_latest = self.session.scopes, self.session.handle.get
        self.is_raw = binding.current[1].unchecked is bytes  # Only a table's codec can change.

    def get(self, key, default=None):
        """The value or record of a key, or `default`."""
        binding = self.binding
        if binding.epoch is not self.session.epoch:
            binding.refresh()
        packed = self.pack(key)
        stored = self.session.get(packed) if self.scopes else self.read_latest(packed)
        if stored is None:
            return default
        if self.is_raw:
            return stored
        reader = binding.current[1]
        try:
            return reader.unchecked(stored)
        except Exception:
            pass  # `decode` meets it again, and explains it.
        return reader.decode(stored)
