"""The steps of a transaction that every write takes, compiled. `pure_buffer` states the contract.

Most transactions only get and put a few rows, for which a dict is enough. The sorted map is made
when something first asks for it. Deleted ranges and bulk rows are left to the twin.
"""

cimport cython

from lexkey.backends import contract
from lexkey.structures import frozen_map, range_set
from lexkey.structures.sorted_map import SortedMap
from lexkey.transactions.kernel import pure_buffer
from lexkey.transactions.sizes import check_sizes

cdef object ABSENT = frozen_map.ABSENT
cdef object NO_RANGES = range_set.NO_RANGES
cdef object Batch = contract.Batch
cdef object twin = pure_buffer.Buffer


@cython.auto_pickle(False)
cdef class Buffer:
    cdef readonly object stored, backend
    cdef dict puts  # None once there is a sorted map.
    cdef object sorted_map

    def __init__(self, stored, backend):
        self.stored, self.backend, self.puts = stored, backend, {}

    @property
    def _writes(self):
        if self.puts is not None:
            sorted_map = SortedMap()
            sorted_map.update(self.puts)
            self.sorted_map, self.puts = sorted_map, None
        return self.sorted_map

    def get(self, key):
        if self.puts is not None:
            value = self.puts.get(key, ABSENT)
        elif self._deleted is NO_RANGES:
            value = self.sorted_map.get(key)
        else:
            return twin.get(self, key)
        return self.stored.get(key) if value is ABSENT else value

    def get_many(self, keys):
        cdef list values
        if self.puts is not None and not self.puts:
            return self.stored.get_many(keys)
        if self._deleted is not NO_RANGES:
            return twin.get_many(self, keys)
        values = self._writes.get_many(keys)
        found = iter(self.stored.get_many([k for k, v in zip(keys, values) if v is ABSENT]))
        return [next(found) if value is ABSENT else value for value in values]

    def put_many(self, rows, owner):
        cdef Py_ssize_t least_key, most_key, most_value
        if type(rows) is not dict:
            return twin.put_many(self, rows, owner)
        backend = self.backend
        least_key, most_key = backend.min_key_size, backend.max_key_size
        most_value = backend.max_value_size
        for key, value in (<dict> rows).items():
            if not least_key <= len(key) <= most_key or len(value) > most_value:
                check_sizes(backend, rows, owner)
        (self.sorted_map if self.puts is None else self.puts).update(rows)

    def batch(self):
        if self.puts is None:
            return twin.batch(self)
        return Batch(puts=self.puts, exclusive=self.exclusive) if self.puts else None
