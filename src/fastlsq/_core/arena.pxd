# Workspace: a bump allocator over the caller's buffer that spills to the heap.
#
# `take` never fails loudly. Take what a step needs, then test `arena.failed` once. To free, copy
# the arena before the step and `rewind` to the copy.

from libc.stdlib cimport free, malloc
from libc.string cimport memset

cdef struct Arena:
    char* cursor
    char* end
    void* spilled  # the newest heap block; each begins with a pointer to the one before
    bint may_spill
    bint failed


cdef inline char* _aligned(char* address) noexcept nogil:
    return <char*>((<size_t>address + 63) & ~(<size_t>63))


cdef inline Arena arena_on(void* buffer, Py_ssize_t size, bint may_spill) noexcept nogil:
    cdef Arena arena
    arena.cursor = <char*>buffer
    arena.end = arena.cursor + size
    arena.spilled = NULL
    arena.may_spill = may_spill
    arena.failed = False
    return arena


cdef inline double* take(Arena* arena, Py_ssize_t count) noexcept nogil:
    """Room for `count` doubles, aligned to a cache line."""
    cdef char* start = _aligned(arena.cursor)
    cdef Py_ssize_t size = count * <Py_ssize_t>sizeof(double)
    if 0 <= count < (<Py_ssize_t>1) << 56:
        if size < arena.end - start:  # strictly, so that even no room is not NULL
            arena.cursor = start + size
            return <double*>start
        start = <char*>malloc(size + 128) if arena.may_spill else NULL
        if start != NULL:
            (<void**>start)[0] = arena.spilled
            arena.spilled = start
            return <double*>_aligned(start + sizeof(void*))
    arena.failed = True
    return NULL


cdef inline double* take_zeros(Arena* arena, Py_ssize_t count) noexcept nogil:
    cdef double* memory = take(arena, count)
    if memory != NULL:
        memset(memory, 0, count * sizeof(double))
    return memory


cdef inline void rewind(Arena* arena, Arena mark) noexcept nogil:
    cdef void* block
    while arena.spilled != mark.spilled:
        block = arena.spilled
        arena.spilled = (<void**>block)[0]
        free(block)
    arena[0] = mark
