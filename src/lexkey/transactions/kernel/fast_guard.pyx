"""The step that every call into an engine takes, compiled. `pure_guard` states the contract."""

cimport cython
from libc.stdint cimport uint64_t

from lexkey.errors import ClosedError

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState* PyThreadState_Get()
    uint64_t PyThreadState_GetID(PyThreadState*)


@cython.final
@cython.auto_pickle(False)
cdef class ThreadLock:
    """One thread's lock, with its methods already looked up."""

    cdef uint64_t thread  # Unlike a thread's ident, this is never used again.
    cdef object acquire, release

    def __cinit__(self, lock):
        self.thread = PyThreadState_GetID(PyThreadState_Get())
        self.acquire, self.release = lock.acquire, lock.release


@cython.auto_pickle(False)
cdef class Guard:
    cdef public object closed_because
    cdef object lane
    cdef object read
    cdef ThreadLock latest

    def __init__(self, lane, read):
        self.lane = lane
        self.read = read

    cdef ThreadLock enter(self):
        """Take this thread's lock, and return it. No signal handler runs in compiled code."""
        cdef ThreadLock lock = self.latest
        if lock is None or lock.thread != PyThreadState_GetID(PyThreadState_Get()):
            lock = self.latest = ThreadLock(self.lane.lock)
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
