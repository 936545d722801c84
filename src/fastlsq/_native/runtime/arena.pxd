# Workspace: a bump allocator over the caller's buffer that spills to the heap.
#
# `take` never fails loudly. Take what a step needs, then test `arena.failed` once. To free, copy
# the arena before the step and `rewind` to the copy.

from libc.stdlib cimport free, malloc
from libc.string cimport memset

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__ /* a block for each request, so that overruns are seen */
    #define LARGEST_SHARED_BLOCK 0
    #else
    #define LARGEST_SHARED_BLOCK (1 << 24)
    #endif
    """
    # Heap blocks grow up to this many bytes. glibc keeps twice the largest block that it has seen
    # freed, so the next call finds its workspace mapped, and spares a third of a middling solve.
    const Py_ssize_t LARGEST_SHARED_BLOCK

cdef struct Arena:
    char* cursor
    char* end
    void* spilled  # the newest heap block; each begins with a pointer to the one before
    Py_ssize_t next_block  # in bytes
    bint may_spill
    bint failed


cdef inline char* _aligned(char* address) noexcept nogil:
    return <char*>((<size_t>address + 63) & ~(<size_t>63))


cdef inline Arena arena_on(void* buffer, Py_ssize_t size, bint may_spill) noexcept nogil:
    cdef Arena arena
    arena.cursor = <char*>buffer
    arena.end = arena.cursor + size
    arena.spilled = NULL
    arena.next_block = min(4 * size + 4096, LARGEST_SHARED_BLOCK)
    arena.may_spill = may_spill
    arena.failed = False
    return arena


cdef inline double* take(Arena* arena, Py_ssize_t count) noexcept nogil:
    """Room for `count` doubles, aligned to a cache line."""
    cdef char* start = _aligned(arena.cursor)
    cdef Py_ssize_t block, size = count * <Py_ssize_t>sizeof(double)
    if 0 <= count < (<Py_ssize_t>1) << 56:
        if size < arena.end - start:  # strictly, so that even no room is not NULL
            arena.cursor = start + size
            return <double*>start
        block = max(size, arena.next_block)
        start = <char*>malloc(block + 128) if arena.may_spill else NULL
        if start != NULL:
            (<void**>start)[0] = arena.spilled
            arena.spilled = start
            start = _aligned(start + sizeof(void*))
            if block > size:
                arena.cursor, arena.end = start + size, start + block
            arena.next_block = min(4 * block, LARGEST_SHARED_BLOCK)
            return <double*>start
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
