"""The iterator of a scan, compiled. `pure_iteration` states the contract."""

cimport cython

cdef list NO_ITEMS = []
cdef object END = object()


@cython.final
@cython.auto_pickle(False)
cdef class Iteration:
    cdef object engine, scope, view, chunks, decode
    cdef list items
    cdef Py_ssize_t position
    cdef object __weakref__

    def __cinit__(self, engine, scope, view, chunks, decode):
        self.engine, self.scope, self.view = engine, scope, view
        self.chunks, self.decode, self.items = chunks, decode, NO_ITEMS
        engine.iterations.add(self)
        if scope is not None:
            scope.iterations.add(self)

    def __iter__(self):
        return self

    def __next__(self):
        while self.position >= len(self.items):
            if not self.advance():
                raise StopIteration
        self.position += 1
        return self.items[self.position - 1]

    cdef bint advance(self) except -1:
        if self.chunks is None:
            return False
        self.items = NO_ITEMS
        try:
            self.engine.check_open()
            if self.scope is not None:
                self.scope.check_open()
            decode = self.decode
            chunk = next(self.chunks, END)
            if chunk is not END:
                self.items = <list?>decode(chunk)
                self.position = 0
                return True
        except BaseException:
            self.close()
            raise
        self.close()
        return False

    def revoke(self):
        self.items = NO_ITEMS

    cpdef close(self):
        self.items = NO_ITEMS
        if self.chunks is not None:
            self.chunks = self.decode = None
            self.view.close()

    def __del__(self):
        self.close()
