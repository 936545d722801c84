"""Number the distinct keys of groups or clusters, and sort the rows by them, in linear time."""

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

from fastlsq._native.runtime.kernels.vec cimport prefetch

import numpy as np

cnp.import_array()


cdef inline uint64_t _hash(const uint64_t* key, Py_ssize_t words) noexcept nogil:
    cdef uint64_t mixed = 0
    cdef Py_ssize_t i
    for i in range(words):  # two rounds of multiply and fold, so that every bit counts
        mixed = (mixed ^ key[i]) * 0x9E3779B97F4A7C15ULL
        mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL
    return mixed


cdef struct Slot:
    uint64_t hash
    Py_ssize_t code  # plus 1, so that 0 is free


cdef inline Py_ssize_t _number(const uint64_t* keys, Py_ssize_t words, Py_ssize_t row,
                               Py_ssize_t rows, Slot* slots, int bits, Py_ssize_t* codes,
                               Py_ssize_t* firsts, Py_ssize_t* count) noexcept nogil:
    """Go on from `row` until the table is a third full, and return the row reached."""
    cdef uint64_t mixed, place, mask = (<uint64_t>1 << bits) - 1
    while row < rows and 3 * count[0] < <Py_ssize_t>mask:
        mixed = _hash(keys + row * words, words)
        place = mixed >> 64 - bits
        # The hash of one word is one to one.
        while slots[place].code and (slots[place].hash != mixed or (words > 1 and memcmp(
                keys + row * words, keys + firsts[slots[place].code - 1] * words, 8 * words))):
            place = place + 1 & mask
        if not slots[place].code:
            firsts[count[0]] = row
            count[0] += 1
            slots[place].hash, slots[place].code = mixed, count[0]
        codes[row] = slots[place].code - 1
        row += 1
    return row


def number_words(cnp.ndarray keys):
    """For a contiguous rows x words array of uint64: each row's code, and each code's first row."""
    cdef Py_ssize_t rows = len(keys), words = cnp.PyArray_DIM(keys, 1), row = 0, count = 0, code
    cdef cnp.ndarray codes = np.empty(rows, np.intp), firsts = np.empty(rows, np.intp), table
    cdef const uint64_t* data = <const uint64_t*>cnp.PyArray_DATA(keys)
    cdef Py_ssize_t* first = <Py_ssize_t*>cnp.PyArray_DATA(firsts)
    cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(codes)
    cdef uint64_t mixed, place
    cdef Slot* slots
    cdef int bits = 8
    while row < rows:
        bits += 2
        table = np.zeros(sizeof(Slot) << bits, np.uint8)
        slots = <Slot*>cnp.PyArray_DATA(table)
        with nogil:
            for code in range(count):
                mixed = _hash(data + first[code] * words, words)
                place = mixed >> 64 - bits
                while slots[place].code:
                    place = place + 1 & (<uint64_t>1 << bits) - 1
                slots[place].hash, slots[place].code = mixed, code + 1
            if words == 1:
                row = _number(data, 1, row, rows, slots, bits, out, first, &count)
            else:
                row = _number(data, words, row, rows, slots, bits, out, first, &count)
    return codes, firsts[:count]


def number_objects(keys):
    """The same for a list of hashable objects."""
    cdef dict seen = {}
    cdef list firsts = []
    cdef cnp.ndarray codes = np.empty(len(keys), np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(codes)
    cdef Py_ssize_t row = 0
    for key in <list?>keys:
        code = seen.get(key)
        if code is None:
            code = seen[key] = len(firsts)
            firsts.append(row)
        out[row] = code
        row += 1
    return codes, np.array(firsts, np.intp)


def renumber_rows(cnp.ndarray codes, cnp.ndarray new_codes, Py_ssize_t count):
    """Replace each code c by new_codes[c], in place, and count the rows of each new code."""
    sizes = np.zeros(count, np.intp)
    cdef Py_ssize_t* code = <Py_ssize_t*>cnp.PyArray_DATA(codes)
    cdef const Py_ssize_t* new = <const Py_ssize_t*>cnp.PyArray_DATA(new_codes)
    cdef Py_ssize_t* size = <Py_ssize_t*>cnp.PyArray_DATA(sizes)
    cdef Py_ssize_t row, rows = len(codes), last = len(new_codes) - 1
    with nogil:
        for row in range(rows):
            code[row] = new[code[row] if code[row] >= 0 else last]
            size[code[row]] += 1
    return sizes


def sort_rows(cnp.ndarray codes, cnp.ndarray starts):
    """A stable counting sort. The rows of code c go from starts[c] on; `starts` is destroyed."""
    cdef cnp.ndarray index = np.empty(len(codes), np.intp)
    cdef const Py_ssize_t* code = <const Py_ssize_t*>cnp.PyArray_DATA(codes)
    cdef Py_ssize_t* place = <Py_ssize_t*>cnp.PyArray_DATA(starts)
    cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(index)
    cdef Py_ssize_t row, rows = len(codes)
    with nogil:
        for row in range(rows):
            prefetch(out + place[code[min(row + 16, rows - 1)]], 1, 3)
            out[place[code[row]]] = row
            place[code[row]] += 1
    return index
