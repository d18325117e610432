"""The steps that every call into an engine takes, compiled. `pure_calls` states the contract.

No signal handler runs in compiled code, so nothing can come between a lock and its `try`.
"""

cimport cython
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport uint64_t

from lexkey.backends import contract
from lexkey.backends.kernel import read_ranges
from lexkey.errors import ClosedError, TransactionError
from lexkey.transactions.kernel import pure_calls

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState* PyThreadState_Get()
    uint64_t PyThreadState_GetID(PyThreadState*)

cdef Py_ssize_t CHUNK_BYTES = contract.CHUNK_BYTES
cdef Py_ssize_t FEW_KEYS = pure_calls.FEW_KEYS
cdef Py_ssize_t REMEMBERED_OVERHEAD = pure_calls.REMEMBERED_OVERHEAD


@cython.final
@cython.auto_pickle(False)
cdef class Lane:
    """One thread's lock, with its methods already looked up."""

    cdef uint64_t thread  # Unlike a thread's ident, this is never used again.
    cdef object acquire, release

    def __cinit__(self, lock):
        self.thread = PyThreadState_GetID(PyThreadState_Get())
        self.acquire, self.release = lock.acquire, lock.release


@cython.auto_pickle(False)
cdef class EngineCalls:
    cdef readonly object backend, lane
    cdef readonly dict views
    cdef public object closed_because
    cdef Lane latest

    def __init__(self, backend, lane):
        self.backend, self.lane, self.views = backend, lane, {}

    @cython.final
    cdef Lane take_lane(self):
        cdef Lane lane = self.latest
        if lane is None or lane.thread != PyThreadState_GetID(PyThreadState_Get()):
            lane = self.latest = Lane(self.lane.lock)
        lane.acquire()
        return lane

    @cython.final
    cdef Lane enter(self):
        lane = self.take_lane()
        if self.closed_because is not None:
            lane.release()
            raise ClosedError(self.closed_because)
        return lane

    def check_open(self):
        if self.closed_because is not None:
            raise ClosedError(self.closed_because)

    def call(self, method, *arguments):
        lane = self.enter()
        try:
            return method(*arguments)
        except Exception as error:
            raise self.translated(error)
        finally:
            lane.release()

    def get_many(self, keys):
        lane = self.enter()
        try:
            return self.backend.get_many(keys)
        except Exception as error:
            raise self.translated(error)
        finally:
            lane.release()

    def snapshot(self, stop=None):
        lane = self.enter()
        try:
            return EngineView.__new__(EngineView, self, self.backend.snapshot(stop))
        except Exception as error:
            raise self.translated(error)
        finally:
            lane.release()

    def begin(self):
        cdef EngineView view
        lane = self.enter()
        try:
            view = EngineView.__new__(EngineView, self, self.backend.begin())
        except Exception as error:
            raise self.translated(error)
        finally:
            lane.release()
        view.remembered = {}
        return view


cdef inline bint is_empty(start, stop) except -1:
    return stop is not None and start >= stop


@cython.final
@cython.auto_pickle(False)
cdef class EngineView:
    cdef EngineCalls engine
    cdef object view, number
    cdef dict remembered
    cdef Py_ssize_t remembered_bytes
    cdef public bint is_lent
    # A reentrant lock. The GIL guards its counts, so `turn` is made only if threads meet.
    cdef uint64_t user
    cdef int depth, waiters
    cdef PyThread_type_lock turn

    def __cinit__(self, EngineCalls engine, view):
        self.engine, self.view, self.number = engine, view, <size_t> <void*> view
        engine.views[self.number] = view

    def __del__(self):
        self.free()

    def __dealloc__(self):
        if self.turn != NULL:
            PyThread_free_lock(self.turn)

    cdef Lane take(self):
        """Take the thread's lane, and then this view."""
        lane = self.engine.take_lane()
        if self.depth and self.user != lane.thread:
            if self.turn == NULL:
                self.turn = PyThread_allocate_lock()
                if self.turn == NULL:
                    lane.release()
                    raise MemoryError
                PyThread_acquire_lock(self.turn, NOWAIT_LOCK)
            self.waiters += 1
            with nogil:
                PyThread_acquire_lock(self.turn, WAIT_LOCK)
        else:
            self.depth += 1
        self.user = lane.thread
        return lane

    cdef int leave(self, Lane lane) except -1:
        if self.depth == 1 and self.waiters:  # The view goes straight to one of them.
            self.waiters -= 1
            self.user = 0
            PyThread_release_lock(self.turn)
        else:
            self.depth -= 1
        lane.release()
        return 0

    cdef Lane enter(self):
        lane = self.take()
        if self.engine.closed_because is None and self.view is not None:
            return lane
        self.leave(lane)
        self.engine.check_open()
        raise TransactionError(pure_calls.VIEW_ENDED)

    def remember(self):
        self.remembered = {}

    cdef int note(self, dict remembered, key, value) except -1:
        remembered[key] = value
        self.remembered_bytes += len(key) + (0 if value is None else len(value))
        self.remembered_bytes += REMEMBERED_OVERHEAD
        if self.remembered_bytes > CHUNK_BYTES:
            self.remembered, self.remembered_bytes = {}, 0
        return 0

    def get(self, key):
        lane = self.enter()
        remembered = self.remembered
        try:
            if remembered is None:
                return self.view.get(key)
            if key in remembered:
                return remembered[key]
            value = self.view.get(key)
            self.note(remembered, key, value)
            return value
        except Exception as error:
            raise self.engine.translated(error)
        finally:
            self.leave(lane)

    def get_many(self, keys):
        if not keys:
            return []
        lane = self.enter()
        remembered = self.remembered
        try:
            if remembered is None or len(keys) > FEW_KEYS:
                return self.view.get_many(keys)
            unknown = [key for key in keys if key not in remembered]
            if unknown:
                values = self.view.get_many(unknown)
                for position, key in enumerate(unknown):
                    self.note(remembered, key, values[position])
            return [remembered[key] for key in keys]
        except Exception as error:
            raise self.engine.translated(error)
        finally:
            self.leave(lane)

    def get_some(self, keys):
        return self.call("get_some", (keys,)) if keys else []

    def read(self, start, stop, reverse, limit, with_values):
        if limit < 1 or is_empty(start, stop):
            return [], [], False
        lane = self.enter()
        try:
            return self.view.read(start, stop, reverse, limit, with_values)
        except Exception as error:
            raise self.engine.translated(error)
        finally:
            self.leave(lane)

    def read_many(self, ranges, reverse, limit, with_values):
        if limit < 1 or not ranges or any([is_empty(start, stop) for start, stop in ranges]):
            return read_ranges(self.read, ranges, reverse, limit, with_values)
        return self.call("read_many", (ranges, reverse, limit, with_values))

    def run_reads(self, job):
        return self.call("run_reads", (job,))

    def count(self, start, stop):
        return 0 if is_empty(start, stop) else self.call("count", (start, stop))

    def commit(self, batch):
        self.call("commit", (batch,))

    def track(self):
        return self.call("track", ())

    cdef call(self, str method, tuple arguments):
        lane = self.enter()
        try:
            return getattr(self.view, method)(*arguments)
        except Exception as error:
            raise self.engine.translated(error)
        finally:
            self.leave(lane)

    def close(self):
        if not self.is_lent:
            self.free()

    cpdef free(self):
        if self.view is None:
            return
        lane = self.take()
        try:
            if self.view is not None:
                self.view = self.remembered = None
                if self.engine.closed_because is None:
                    self.engine.views.pop(self.number).close()
        except Exception as error:
            raise self.engine.translated(error)
        finally:
            self.leave(lane)


contract.Writer.register(EngineView)
