cimport cython


@cython.final
cdef class Waiter:
    cdef public object work, errand, outcome, members, waits_for, wakeup
    cdef public bint needs_own_thread, is_served, has_woken
    cdef dict _taker


@cython.final
cdef class WriterLock:
    cdef readonly list line
    cdef public object last_members
    cdef object _engine, _backend, _first_wait
    cdef bint _has_process_lock

    cpdef acquire(self, Waiter waiter, work=*)

    @cython.locals(member=Waiter, first=Waiter, line=list)
    cpdef release(self, Waiter waiter)
