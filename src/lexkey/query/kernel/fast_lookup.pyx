"""Reading one row, compiled. `pure_lookup` states the contract.

Each remembers the definition that it last saw, and reads the definition along with the row. If the
two differ, or anything else is unusual, the pure twin answers.
"""

cimport cython

from lexkey.errors import EncodeError
from lexkey.query.kernel import pure_lookup


@cython.final
@cython.auto_pickle(False)
cdef class Known:
    """What reading needs under one definition. It never changes, so threads can share it."""

    cdef object definition, pack, codec, unchecked
    cdef bint is_raw

    def __cinit__(self, resolved, keys):
        self.definition, self.pack = resolved.layout.stored, keys.packer.pack
        self.codec, self.unchecked = resolved.codec, resolved.codec.unchecked
        self.is_raw = self.unchecked is bytes

    cdef inline object decode(self, stored):
        if self.is_raw:
            return stored
        try:
            return self.unchecked(stored)
        except Exception:
            pass  # The codec meets it again, and explains it.
        return self.codec.decode(stored)


@cython.final
@cython.auto_pickle(False)
cdef class Lookup:
    cdef object router, resolver, definition_key, scopes, read_in_scope, read_latest, reference
    cdef Known known

    def __cinit__(self, router, resolver):
        self.router, self.resolver, self.definition_key = router, resolver, resolver.definition_key
        self.scopes, self.read_in_scope = router.scopes, router.get_many
        self.read_latest = router.engine.get_many
        self.reference = pure_lookup.Lookup(router, resolver).get
        self.learn()

    def __reduce__(self):
        return self.router.__reduce__()

    cdef learn(self):
        resolved = self.resolver.latest
        self.known = Known(resolved, resolved.keys) if resolved.layout.is_plain else None

    def get(self, key, default=None):
        """The value or record of a key, or `default`."""
        cdef Known known = self.known
        if known is not None:
            try:
                keys = [self.definition_key, known.pack(key)]
            except EncodeError:
                pass
            else:
                definition, stored = (self.read_in_scope if self.scopes else self.read_latest)(keys)
                if definition == known.definition:
                    return default if stored is None else known.decode(stored)
        value = self.reference(key, default)
        self.learn()
        return value


@cython.final
@cython.auto_pickle(False)
cdef class UniqueLookup:
    cdef object router, source, definition_key, row_prefix, reference
    cdef Known known

    def __cinit__(self, router, source):
        self.router, self.source = router, source
        self.definition_key = source.resolver.definition_key
        self.row_prefix = source.index.row_prefix
        self.reference = pure_lookup.UniqueLookup(router, source).get
        self.learn()

    def __reduce__(self):
        return self.router.__reduce__()

    cdef learn(self):
        resolved, index = self.source.resolver.latest, self.source.index
        layout = resolved.layout
        is_plain = layout.is_plain and layout.indexes.get(index.name) is index and not index.folded
        self.known = Known(resolved, resolved.index_keys(index)) if is_plain else None

    def get(self, key, default=None):
        """The record with these values of the index's fields, or `default`."""
        cdef Known known = self.known
        if known is not None and not self.router.scopes:
            try:
                keys = [self.definition_key, known.pack(key)]
            except EncodeError:
                pass
            else:
                view = self.router.engine.snapshot()
                try:
                    definition, row_key = view.get_many(keys)
                    stored = None if row_key is None else view.get(self.row_prefix + row_key)
                finally:
                    view.close()
                if definition == known.definition:
                    if row_key is None:
                        return default
                    if stored is not None:
                        return known.decode(stored)
        value = self.reference(key, default)
        self.learn()
        return value
