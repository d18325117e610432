# Finds and checks the parts of a stored key. These bytes come from disk: every read here is
# bounded by `end`, and whatever is not well formed is reported for the pure twin to explain.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from lexkey.keys.kernel.plan cimport Slot

ctypedef const unsigned char* Bytes

cdef struct Part:
    Bytes body  # NULL for None
    Py_ssize_t size


cdef inline Bytes skip_prefix(Bytes key, Bytes end, bytes prefix) noexcept:
    """What follows `prefix` in the key, or NULL if the key starts otherwise."""
    cdef Py_ssize_t size = len(prefix)
    if end - key < size or memcmp(key, <const char*>prefix, size) != 0:
        return NULL
    return key + size


cdef inline Bytes find_part(const Slot* slot, bint first, Bytes at, Bytes end, Part* part) noexcept:
    """Locate the separator and part at `at`. Returns where they end, or NULL if malformed."""
    cdef unsigned char marker
    cdef Bytes stop = NULL
    if not first:
        if at == end or at[0] != 0:
            return NULL
        at += 1
    if slot.nullable:
        if at == end:
            return NULL
        marker = at[0] ^ slot.inversion
        at += 1
        if marker == 0:
            part.body, part.size = NULL, 0
            return at
        if marker != 1:
            return NULL
    part.body = at
    if slot.width:
        part.size = slot.width
        return at + slot.width if end - at >= slot.width else NULL
    if not slot.takes_the_rest:
        stop = <Bytes>memchr(at, slot.inversion, end - at)
    if stop == NULL:
        part.size = end - at
        if slot.inversion:
            return NULL
        return end
    part.size = stop - at
    return stop + 1 if slot.inversion else stop


cdef inline Bytes skip_parts(const Slot* slots, Py_ssize_t count, Bytes at, Bytes end) noexcept:
    """Where `count` parts end, before a separator or the key's end; else NULL. `at` may be NULL."""
    cdef Part part
    cdef Py_ssize_t i
    for i in range(count):
        if at != NULL:
            at = find_part(&slots[i], i == 0, at, end, &part)
    if at != NULL and count and at != end and at[0] != 0:
        return NULL
    return at


cdef inline uint64_t read_unsigned(const Slot* slot, Bytes body) noexcept:
    """The big-endian number in a body of at most 8 bytes."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    if slot.width == 8:  # A constant count, so that the compiler emits one load.
        for i in range(8):
            bits = bits << 8 | body[i]
        return ~bits if slot.inversion else bits
    for i in range(slot.width):
        bits = bits << 8 | <unsigned char>(body[i] ^ slot.inversion)
    return bits


cdef inline int64_t read_signed(const Slot* slot, Bytes body) noexcept:
    return <int64_t>(read_unsigned(slot, body) - (<uint64_t>1 << (8 * slot.width - 1)))


cdef inline double read_float(const Slot* slot, Bytes body) noexcept:
    cdef uint64_t bits = read_unsigned(slot, body)
    cdef uint64_t sign = <uint64_t>1 << (8 * slot.width - 1)
    cdef uint32_t narrow_bits
    cdef float narrow
    cdef double wide
    bits = bits ^ sign if bits & sign else ~bits
    if slot.width == 4:
        narrow_bits = <uint32_t>bits
        memcpy(&narrow, &narrow_bits, 4)
        return narrow
    memcpy(&wide, &bits, 8)
    return wide


cdef inline Py_ssize_t read_content(const Slot* slot, Part part, unsigned char* out) noexcept:
    """Undo inversion and escapes into `out`, of `part.size` bytes. Returns the size, or -1."""
    cdef Py_ssize_t read = 0, written = 0
    cdef unsigned char byte
    while read < part.size:
        byte = part.body[read] ^ slot.inversion
        read += 1
        if byte == 1 and slot.escaped:
            if read == part.size:
                return -1
            byte = (part.body[read] ^ slot.inversion) - 1
            read += 1
            if byte > 1:
                return -1
        out[written] = byte
        written += 1
    return written
