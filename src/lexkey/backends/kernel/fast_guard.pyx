"""The step that every call into an engine takes, compiled. `pure_guard` states the contract."""

cimport cython

from lexkey.errors import ClosedError


@cython.auto_pickle(False)
cdef class Guard:
    cdef public object closed_because
    cdef object lane
    cdef object read

    def __init__(self, lane, read):
        self.lane = lane
        self.read = read

    cdef object enter(self):
        """Take this thread's lock, and return it. No signal handler runs in compiled code."""
        lock = self.lane.lock
        lock.acquire()
        if self.closed_because is not None:
            lock.release()
            raise ClosedError(self.closed_because)
        return lock

    def check_open(self):
        if self.closed_because is not None:
            raise ClosedError(self.closed_because)

    def call(self, method, *arguments):
        lock = self.enter()
        try:
            return method(*arguments)
        except Exception as error:
            raise self.translated(error)
        finally:
            lock.release()

    def get(self, key):
        lock = self.enter()
        try:
            return self.read(key)
        except Exception as error:
            raise self.translated(error)
        finally:
            lock.release()
