"""Encodes values and reads them back, compiled. `pure_round_trip` states the contract."""

cimport cython

from lexkey.errors import EncodeError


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
        try:
            for value in values:
                data, copy = self.round_trip(value)
                stored.append(data)
                copies.append(copy)
        except EncodeError as error:
            error.row = len(stored)
            raise
        return stored, copies
