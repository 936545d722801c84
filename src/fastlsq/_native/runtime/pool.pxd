from fastlsq._native.runtime.arena cimport Arena
from fastlsq._native.runtime.status cimport Status

cdef struct Job:
    # The resources of one call.
    Arena arena
    int workers
    bint interruptible  # the calling thread may take the GIL to run signal handlers
    long stopped
    double next_poll

cdef extern from *:
    enum:
        MAX_WORKERS "256"
        # Multiply-adds, or as much other work, that repay waking a thread: about 30 microseconds.
        WORK_PER_TASK "400000"

# `worker` is below the count that was asked for, and no two running tasks share it.
ctypedef void (*Task)(void* context, Py_ssize_t index, int worker) noexcept nogil

cdef Status run_tasks(Job* job, Task task, void* context, Py_ssize_t count) noexcept nogil
cdef bint should_stop(Job* job, int worker) noexcept nogil


cdef inline Job job_on(Arena arena, int workers, bint interruptible) noexcept nogil:
    cdef Job job
    job.arena = arena
    job.workers = workers
    job.interruptible = interruptible
    job.stopped = 0
    job.next_poll = 0
    return job


cdef inline int workers_for(const Job* job, Py_ssize_t tasks) noexcept nogil:
    return <int>max(min(job.workers, tasks), 1)
