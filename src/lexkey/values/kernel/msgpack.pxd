# Reads MessagePack as msgspec writes it. These bytes come from disk: every read is bounded by
# `end`. A function gives NULL or False for anything malformed or unusual, which the caller then
# leaves to its pure twin.

from libc.stdint cimport int8_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from lexkey.keys.kernel.parts cimport Bytes
from lexkey.keys.kernel.plan cimport FIRST_DAY, LAST_DAY, calendar_date, day_number

cdef enum Family:
    NIL, TRUTH, NATURAL, NEGATIVE, REAL, STRING, BINARY, EXTENSION, ARRAY, MAP

cdef enum:
    MAX_DEPTH = 32

cdef struct Item:
    Family family
    uint64_t number  # a value's bits, a count of items or entries, or a body's size
    Bytes body  # an extension's starts after its type


cdef inline uint64_t big_endian(Bytes at, int width) noexcept:
    cdef uint64_t number = 0
    cdef int i
    if width == 8:  # A constant count, so that the compiler emits one load.
        for i in range(8):
            number = number << 8 | at[i]
        return number
    for i in range(width):
        number = number << 8 | at[i]
    return number


cdef inline Bytes read_item(Bytes at, Bytes end, Item* item) noexcept:
    """Read a scalar, or the header of an array or map."""
    if at == end:
        return NULL
    cdef unsigned char code = at[0]
    cdef int width = 0
    cdef uint32_t narrow_bits
    cdef float narrow
    cdef double wide
    at += 1
    if code < 0x80:
        item.family, item.number = NATURAL, code
    elif code >= 0xE0:
        item.family, item.number = NEGATIVE, <uint64_t><int64_t><int8_t>code
    elif code < 0xA0:
        item.family, item.number = MAP if code < 0x90 else ARRAY, code & 0x0F
    elif code < 0xC0:
        item.family, item.number = STRING, code & 0x1F
    elif code == 0xC0:
        item.family = NIL
    elif code == 0xC1:
        return NULL
    elif code < 0xC4:
        item.family, item.number = TRUTH, code & 1
    elif code < 0xC7:
        item.family, width = BINARY, 1 << (code - 0xC4)
    elif code < 0xCA:
        item.family, width = EXTENSION, 1 << (code - 0xC7)
    elif code < 0xCC:
        item.family, width = REAL, 4 << (code - 0xCA)
    elif code < 0xD4:
        item.family, width = NATURAL if code < 0xD0 else NEGATIVE, 1 << (code & 3)
    elif code < 0xD9:
        item.family, item.number = EXTENSION, 1 << (code - 0xD4)
    elif code < 0xDC:
        item.family, width = STRING, 1 << (code - 0xD9)
    else:
        item.family, width = ARRAY if code < 0xDE else MAP, 2 << (code & 1)
    if width:
        if end - at < width:
            return NULL
        item.number = big_endian(at, width)
        if item.family == NEGATIVE:
            if at[0] < 0x80:
                item.family = NATURAL
            elif width < 8:
                item.number -= <uint64_t>1 << (8 * width)
        elif code == 0xCA:
            narrow_bits = <uint32_t>item.number
            memcpy(&narrow, &narrow_bits, 4)
            wide = narrow
            memcpy(&item.number, &wide, 8)
        at += width
    if item.family == EXTENSION:
        if at == end:
            return NULL
        at += 1
    elif item.family != STRING and item.family != BINARY:
        return at
    item.body = at
    return at + item.number if <uint64_t>(end - at) >= item.number else NULL


cdef inline Bytes read_name(Bytes at, Bytes end, Item* item) noexcept:
    """`read_item` for a map's key, which is NULL unless it is text."""
    if at != end and at[0] & 0xE0 == 0xA0:
        item.number, item.body = at[0] & 0x1F, at + 1
        return item.body + item.number if <uint64_t>(end - at) > item.number else NULL
    at = read_item(at, end, item)
    return at if at != NULL and item.family == STRING else NULL


cdef inline Bytes skip_value(Bytes at, Bytes end) noexcept:
    """`skip_item`, with a short way past the scalars whose first byte gives their size."""
    if at == end:
        return NULL
    cdef unsigned char code = at[0]
    cdef Py_ssize_t size
    if code < 0x80 or code >= 0xE0 or code == 0xC0:
        return at + 1
    if code & 0xE0 == 0xA0:
        size = 1 + (code & 0x1F)
    elif 0xCA <= code < 0xD4:
        size = 1 + (1 << (code & 3))
    elif 0xD4 <= code < 0xD9:
        size = 2 + (1 << (code - 0xD4))
    else:
        return skip_item(at, end, 0)
    return at + size if end - at >= size else NULL


cdef inline Bytes skip_item(Bytes at, Bytes end, int depth) noexcept:
    cdef Item item
    cdef uint64_t left
    at = read_item(at, end, &item)
    if at == NULL or (item.family != ARRAY and item.family != MAP):
        return at
    if depth == MAX_DEPTH:
        return NULL
    left = 2 * item.number if item.family == MAP else item.number
    while left and at != NULL:
        at = skip_item(at, end, depth + 1)
        left -= 1
    return at


cdef inline bint as_float(const Item* item, double* value) noexcept:
    if item.family == REAL:
        memcpy(value, &item.number, 8)
    elif item.family == NATURAL:
        value[0] = <double>item.number
    elif item.family == NEGATIVE:
        value[0] = <double><int64_t>item.number
    else:
        return False
    return True


cdef inline bint as_timestamp(const Item* item, int64_t* microseconds) noexcept:
    cdef int64_t seconds, nanoseconds = 0
    if item.family != EXTENSION or item.body[-1] != 0xFF:
        return False
    if item.number == 4:
        seconds = big_endian(item.body, 4)
    elif item.number == 8:
        seconds = big_endian(item.body, 8) & ((<uint64_t>1 << 34) - 1)
        nanoseconds = big_endian(item.body, 8) >> 34
    elif item.number == 12:
        nanoseconds = big_endian(item.body, 4)
        seconds = <int64_t>big_endian(item.body + 4, 8)
    else:
        return False
    if nanoseconds >= 1_000_000_000 or nanoseconds % 1000:
        return False
    if not <int64_t>FIRST_DAY * 86_400 <= seconds < (<int64_t>LAST_DAY + 1) * 86_400:
        return False
    microseconds[0] = seconds * 1_000_000 + nanoseconds // 1000
    return True


cdef inline int read_digits(Bytes at, int count) noexcept:
    """The number that these decimal digits spell, or -1."""
    cdef int i, number = 0
    for i in range(count):
        if not c'0' <= at[i] <= c'9':
            return -1
        number = 10 * number + at[i] - c'0'
    return number


cdef inline bint read_day(Bytes at, int64_t* days) noexcept:
    """Read the ten characters of YYYY-MM-DD, as days since 1970."""
    cdef int year = read_digits(at, 4), month = read_digits(at + 5, 2), day = read_digits(at + 8, 2)
    if at[4] != c'-' or at[7] != c'-' or year < 1 or not 1 <= month <= 12 or day < 1:
        return False
    days[0] = day_number(year, month, day)
    return calendar_date(days[0])[2] == day  # Not so for the 30th of February.


cdef inline bint as_date(const Item* item, int64_t* days) noexcept:
    return item.family == STRING and item.number == 10 and read_day(item.body, days)


cdef inline bint as_naive(const Item* item, int64_t* microseconds) noexcept:
    """The text is YYYY-MM-DDTHH:MM:SS, and then .ffffff unless that is zero."""
    cdef int64_t days
    if item.family != STRING or (item.number != 19 and item.number != 26):
        return False
    cdef Bytes at = item.body
    if not read_day(at, &days) or at[10] != c'T' or at[13] != c':' or at[16] != c':':
        return False
    cdef int hour = read_digits(at + 11, 2), minute = read_digits(at + 14, 2)
    cdef int second = read_digits(at + 17, 2), microsecond = 0
    if item.number == 26:
        microsecond = read_digits(at + 20, 6) if at[19] == c'.' else -1
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and microsecond >= 0):
        return False
    cdef int64_t seconds = days * 86_400 + hour * 3600 + minute * 60 + second
    microseconds[0] = seconds * 1_000_000 + microsecond
    return True


cdef inline bint as_uuid(const Item* item, unsigned char* value) noexcept:
    """Fill in the 16 bytes of `value`."""
    cdef unsigned char letter, byte = 0
    cdef int i, digits = 0
    if item.family != STRING or item.number != 36:
        return False
    for i in range(36):
        letter = item.body[i]
        if i == 8 or i == 13 or i == 18 or i == 23:
            if letter != c'-':
                return False
            continue
        if not (c'0' <= letter <= c'9' or c'a' <= letter <= c'f'):
            return False
        byte = byte << 4 | ((letter & 15) + 9 * (letter >> 6))
        value[digits >> 1] = byte
        digits += 1
    return True
