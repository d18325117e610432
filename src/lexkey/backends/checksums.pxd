# The C forms of the functions in `checksums.py`.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from "Python.h":
    void set_size "Py_SET_SIZE"(object, Py_ssize_t)


cdef inline uint8_t* start_of(bytes string) noexcept:
    return <uint8_t*>PyBytes_AS_STRING(string)


cdef inline uint64_t word_at(const uint8_t* at) noexcept:
    return <uint32_t>at[0] << 24 | <uint32_t>at[1] << 16 | <uint32_t>at[2] << 8 | <uint32_t>at[3]


# Modulo the key's 65,521, shifting by a word is the same as multiplying by 225.
cdef inline uint64_t key_checksum(const uint8_t* at, Py_ssize_t size) noexcept:
    cdef uint64_t total = size
    while size >= 12:
        total = total * 11390625 + word_at(at) * 50625 + word_at(at + 4) * 225 + word_at(at + 8)
        total, at, size = total % 65521U, at + 12, size - 12
    while size >= 4:
        total = total * 225 + word_at(at)
        at, size = at + 4, size - 4
    total %= 65521U
    while size:
        total = total << 8 | at[0]
        at, size = at + 1, size - 1
    return (total << 16) % 65521U


# The pair's modulus is 2**32 - 5, so shifting by a word is the same as multiplying by 5.
cdef inline uint64_t folded(uint64_t total) noexcept:
    return (total >> 32) * 5 + <uint32_t>total


cdef inline uint64_t four_words_at(const uint8_t* at) noexcept:
    return word_at(at) * 125 + word_at(at + 4) * 25 + word_at(at + 8) * 5 + word_at(at + 12)


cdef inline uint64_t extended(uint64_t total, const uint8_t* at, Py_ssize_t size) noexcept:
    """Append bytes to a number, keeping only its remainder. It stays below 2**35."""
    while size >= 32:
        total = folded(total * 390625 + (four_words_at(at) * 625 + four_words_at(at + 16)))
        at, size = at + 32, size - 32
    while size >= 4:
        total = total * 5 + word_at(at)
        at, size = at + 4, size - 4
    total = folded(total)
    while size:
        total = total << 8 | at[0]
        at, size = at + 1, size - 1
    return folded(total)


cdef inline uint64_t pair_checksum(bytes key, const uint8_t* rest, Py_ssize_t size) except? 0:
    return extended(extended(len(key), start_of(key), len(key)), rest, size) * 5 % 4294967291U


cdef inline bytes sealed(bytes key, bytes value):
    cdef Py_ssize_t size = len(value)
    cdef bytes stored = PyBytes_FromStringAndSize(NULL, size + 6)
    cdef uint8_t* at = start_of(stored)
    cdef uint64_t checksum = key_checksum(start_of(key), len(key))
    memcpy(at, start_of(value), size)
    at[size], at[size + 1] = checksum >> 8, checksum
    checksum = pair_checksum(key, at, size + 2)
    at += size + 2
    at[0], at[1], at[2], at[3] = checksum >> 24, checksum >> 16, checksum >> 8, checksum
    return stored


cdef inline bytes unsealed(bytes key, bytes stored):
    cdef Py_ssize_t size = len(stored) - 6
    cdef uint8_t* at = start_of(stored)
    if size < 0 or word_at(at + size + 2) != pair_checksum(key, at, size + 2):
        return None
    if not size:
        return b""
    # The binding has just made it and nothing else reads it, so it is cut short without a copy.
    set_size(stored, size)
    at[size] = 0
    return stored


cdef inline bint has_sound_key(bytes key, bytes stored) except -1:
    if len(stored) < 6:
        return False
    cdef uint8_t* at = start_of(stored) + len(stored) - 6
    return word_at(at) >> 16 == key_checksum(start_of(key), len(key))
