"""One lazy pool of native threads.

The caller always works too, and takes back an offer that a helper has not yet woken up to, so a
slow wake-up never delays it. The pool serves one caller at a time; others run alone, which keeps
concurrent calls from oversubscribing the machine. A forked child starts with no helpers.
"""

import os

from cpython.time cimport monotonic

from fastlsq._native.runtime.kernels.vec cimport cpu_pause
from fastlsq._native.runtime.status cimport INTERRUPTED, OK

cdef extern from "Python.h" nogil:
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    int PyThread_acquire_lock(Lock lock, int wait)
    int PyThread_acquire_lock_timed(Lock lock, long long microseconds, int interruptible)
    void PyThread_release_lock(Lock lock)
    long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)

cdef extern from "Python.h":
    int PyErr_CheckSignals()  # declared without `except`: the exception stays pending

cdef extern from * nogil:
    int ORDERED "__ATOMIC_SEQ_CST"
    long atomic_load "__atomic_load_n"(long* address, int order)
    long atomic_exchange "__atomic_exchange_n"(long* address, long value, int order)
    long atomic_add "__atomic_fetch_add"(long* address, long value, int order)
    bint atomic_replace "__sync_bool_compare_and_swap"(long* address, long old, long new)

cdef enum:
    IDLE
    ASLEEP
    OFFERED
    WORKING

cdef struct Helper:
    long state
    Lock alarm  # held, except to wake the helper
    char[48] rest_of_cache_line

cdef struct Pool:
    long in_use
    long next_index
    int started
    Lock never_released  # waited on, to sleep for a set time
    Job* job
    Task task
    void* context
    Py_ssize_t count
    Helper[MAX_WORKERS] helpers

cdef Pool pool

# Long enough to bridge the serial step between two passes; a wake-up costs about as much.
cdef double SPIN_SECONDS = 1e-4
cdef double POLL_SECONDS = 0.05


cdef bint should_stop(Job* job, int worker) noexcept nogil:
    """True once Ctrl-C has been seen. Long tasks ask now and then."""
    cdef double now
    if worker == 0 and job.interruptible and not job.stopped:
        now = monotonic()
        if now > job.next_poll:
            if job.next_poll > 0:
                with gil:
                    atomic_exchange(&job.stopped, PyErr_CheckSignals() != 0, ORDERED)
            job.next_poll = now + POLL_SECONDS
    return atomic_load(&job.stopped, ORDERED)


cdef void _take_tasks(int worker) noexcept nogil:
    cdef long index
    while not should_stop(pool.job, worker):
        index = atomic_add(&pool.next_index, 1, ORDERED)
        if index >= pool.count:
            return
        pool.task(pool.context, index, worker)


cdef bint _spin_while(long* state, long value) noexcept nogil:
    """Wait briefly for a state to change, and say whether it did."""
    cdef double deadline = monotonic() + SPIN_SECONDS
    while atomic_load(state, ORDERED) == value:
        if monotonic() > deadline:
            return False
        cpu_pause()
    return True


cdef void _serve(void* argument) noexcept nogil:
    cdef Helper* helper = <Helper*>argument
    while True:
        if not _spin_while(&helper.state, IDLE) and atomic_replace(&helper.state, IDLE, ASLEEP):
            PyThread_acquire_lock(helper.alarm, 1)
        if atomic_replace(&helper.state, OFFERED, WORKING):
            _take_tasks(<int>(helper - &pool.helpers[0]) + 1)
            atomic_exchange(&helper.state, IDLE, ORDERED)


cdef Lock _held_lock() noexcept nogil:
    cdef Lock lock = PyThread_allocate_lock()
    if lock != NULL:
        PyThread_acquire_lock(lock, 1)
    return lock


cdef int _start_helpers(int wanted) noexcept nogil:
    """Return how many there are: the system may refuse a thread."""
    cdef Helper* helper
    while pool.started < wanted and pool.never_released != NULL:
        helper = &pool.helpers[pool.started]
        helper.state = IDLE
        helper.alarm = _held_lock()
        if helper.alarm == NULL or PyThread_start_new_thread(_serve, helper) == -1:
            break
        pool.started += 1
    return min(wanted, pool.started)


cdef Status run_tasks(Job* job, Task task, void* context, Py_ssize_t count) noexcept nogil:
    """Run task(context, index, worker) for each index below `count`."""
    cdef Py_ssize_t index
    cdef int i, helpers = workers_for(job, count) - 1
    cdef long* state
    if helpers == 0 or not atomic_replace(&pool.in_use, 0, 1):
        for index in range(count):
            if index > 0 and should_stop(job, 0):
                break
            task(context, index, 0)
        return INTERRUPTED if job.stopped else OK

    helpers = _start_helpers(helpers)
    pool.job = job
    pool.task = task
    pool.context = context
    pool.count = count
    pool.next_index = 0
    for i in range(helpers):
        if atomic_exchange(&pool.helpers[i].state, OFFERED, ORDERED) == ASLEEP:
            PyThread_release_lock(pool.helpers[i].alarm)
    _take_tasks(0)
    for i in range(helpers):
        state = &pool.helpers[i].state
        if not atomic_replace(state, OFFERED, IDLE) and not _spin_while(state, WORKING):
            while atomic_load(state, ORDERED) == WORKING:
                should_stop(job, 0)
                PyThread_acquire_lock_timed(pool.never_released, 20, 0)
    atomic_exchange(&pool.in_use, 0, ORDERED)
    return INTERRUPTED if job.stopped else OK


def _forget_helpers():
    pool.in_use = pool.started = 0
    pool.never_released = _held_lock()


_forget_helpers()
os.register_at_fork(after_in_child=_forget_helpers)
