# Writes one cell of a column as a key's part or as a MessagePack item. A function writes at `out`
# and returns where it ended, or NULL for a cell that its field cannot hold. The caller gives room
# for MOST_BESIDE_STRING bytes and twice the cell's string.

from libc.stdint cimport INT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy

from lexkey.keys.kernel.plan cimport (
    BOOL, BYTES, DATE, DATETIME, FIRST_DAY, FLOAT, LAST_DAY, NAIVE, NANOS, SIGNED, TEXT, TIMEDELTA,
    UNSIGNED, UUID, Slot, calendar_date, is_in_calendar,
)

ctypedef unsigned char* Out
ctypedef const unsigned char* Bytes

cdef enum:
    MOST_BESIDE_STRING = 32


cdef inline Out put_big_endian(Out out, uint64_t number, Py_ssize_t width) noexcept:
    cdef Py_ssize_t i
    if width == 8:  # A constant count, so that the compiler emits one store.
        for i in range(8):
            out[i] = <unsigned char>(number >> (56 - 8 * i))
    else:
        for i in range(width):
            out[i] = <unsigned char>(number >> (8 * (width - 1 - i)))
    return out + width


cdef inline Out put_coded(Out out, unsigned char code, uint64_t number, int width) noexcept:
    out[0] = code
    return put_big_endian(out + 1, number, width)


cdef inline Out put_bytes(Out out, Bytes content, Py_ssize_t size) noexcept:
    memcpy(out, content, size)
    return out + size


cdef inline Out number_body(Out out, const Slot* slot, uint64_t bits) noexcept:
    cdef int64_t number = <int64_t>bits
    cdef uint64_t sign = <uint64_t>1 << (8 * slot.width - 1)
    cdef double wide
    cdef float narrow
    cdef uint32_t narrow_bits
    if slot.opcode == FLOAT:
        memcpy(&wide, &bits, 8)
        if slot.width == 4:
            narrow = <float>wide
            if narrow != wide:
                return NULL
            memcpy(&narrow_bits, &narrow, 4)
            bits = narrow_bits
        if wide != wide:
            return NULL
        return put_big_endian(out, ~bits if bits & sign else bits ^ sign, slot.width)
    if slot.opcode == DATETIME or slot.opcode == TIMEDELTA:
        if not -(INT64_MAX // 1000) <= number <= INT64_MAX // 1000:
            return NULL
        bits = <uint64_t>(number * 1000)
    elif (
        (slot.opcode == NAIVE and not is_in_calendar(number))
        or (slot.opcode == DATE and not FIRST_DAY <= number <= LAST_DAY)
        or (slot.opcode == BOOL and bits > 1)
    ):
        return NULL
    if slot.opcode != UNSIGNED and slot.opcode != BOOL:
        bits += sign
    if slot.width < 8 and bits >> (8 * slot.width):
        return NULL
    return put_big_endian(out, bits, slot.width)


cdef inline Out string_body(Out out, const Slot* slot, Bytes content, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i
    if slot.width:
        return put_bytes(out, content, size) if size == slot.width else NULL
    if not slot.escaped:
        if slot.opcode == TEXT and memchr(content, 0, size) != NULL:
            return NULL
        return put_bytes(out, content, size)
    for i in range(size):
        if content[i] < 2:
            out = put_coded(out, 1, content[i] + 1, 1)
        else:
            out = put_big_endian(out, content[i], 1)
    return put_big_endian(out, 0, 1) if slot.inversion else out


cdef inline Out key_part(
    Out out, const Slot* slot, uint64_t bits, Bytes content, Py_ssize_t size
) noexcept:
    """`content` is NULL for a number."""
    cdef Out start = out
    if slot.nullable:
        out = put_big_endian(out, 1, 1)
    out = number_body(out, slot, bits) if content == NULL else string_body(out, slot, content, size)
    if out != NULL and slot.inversion:
        while start < out:
            start[0] ^= 0xFF
            start += 1
    return out


cdef inline Out integer_item(Out out, uint64_t bits, bint is_signed) noexcept:
    cdef int64_t number = <int64_t>bits
    cdef int power
    if bits < 0x80 or (is_signed and -32 <= number < 0):
        return put_big_endian(out, bits, 1)
    if is_signed and number < 0:
        power = (number < -0x80) + (number < -0x8000) + (number < -(<int64_t>1 << 31))
        return put_coded(out, 0xD0 + power, bits, 1 << power)
    power = (bits >> 8 != 0) + (bits >> 16 != 0) + (bits >> 32 != 0)
    return put_coded(out, 0xCC + power, bits, 1 << power)


cdef inline int64_t floored(int64_t number, int64_t divisor) noexcept:
    return number // divisor - (number % divisor < 0)


cdef inline Out timestamp_item(Out out, int64_t microseconds) noexcept:
    cdef int64_t seconds = floored(microseconds, 1_000_000)
    cdef uint64_t nanoseconds = (microseconds - seconds * 1_000_000) * 1000
    if <uint64_t>seconds >> 34:
        out = put_big_endian(out, 0xC70CFF, 3)
        return put_big_endian(put_big_endian(out, nanoseconds, 4), <uint64_t>seconds, 8)
    if nanoseconds or seconds >> 32:
        return put_big_endian(put_big_endian(out, 0xD7FF, 2), nanoseconds << 34 | seconds, 8)
    return put_big_endian(put_big_endian(out, 0xD6FF, 2), seconds, 4)


cdef inline Out put_digits(Out out, unsigned char before, int number, int count) noexcept:
    cdef int i
    out[0] = before
    for i in range(count, 0, -1):
        out[i] = c'0' + number % 10
        number //= 10
    return out + count + 1


cdef inline Out put_day(Out out, int length, int64_t days) noexcept:
    """The header of a text of `length` bytes, and YYYY-MM-DD."""
    year, month, day = calendar_date(days)
    out = put_digits(out, 0xA0 + length, year, 4)
    return put_digits(put_digits(out, c'-', month, 2), c'-', day, 2)


cdef inline Out naive_item(Out out, int64_t microseconds) noexcept:
    cdef int64_t seconds = floored(microseconds, 1_000_000), days = floored(seconds, 86_400)
    cdef int fraction = microseconds - seconds * 1_000_000, second = seconds - days * 86_400
    out = put_digits(put_day(out, 26 if fraction else 19, days), c'T', second // 3600, 2)
    out = put_digits(put_digits(out, c':', second // 60 % 60, 2), c':', second % 60, 2)
    return put_digits(out, c'.', fraction, 6) if fraction else out


cdef inline Out uuid_item(Out out, Bytes content) noexcept:
    cdef const char* digits = b"0123456789abcdef"
    cdef int i
    out = put_coded(out, 0xD9, 36, 1)
    for i in range(16):
        if i == 4 or i == 6 or i == 8 or i == 10:
            out = put_big_endian(out, c'-', 1)
        out = put_coded(out, digits[content[i] >> 4], digits[content[i] & 15], 1)
    return out


cdef inline Out value_item(
    Out out, const Slot* slot, uint64_t bits, Bytes content, Py_ssize_t size
) noexcept:
    cdef int64_t number = <int64_t>bits
    cdef int power = (size >> 8 != 0) + (size >> 16 != 0)
    if slot.opcode == FLOAT:
        return put_coded(out, 0xCB, bits, 8)
    if slot.opcode == SIGNED or slot.opcode == NANOS or slot.opcode == UNSIGNED:
        return integer_item(out, bits, slot.opcode != UNSIGNED)
    if slot.opcode == TEXT and size < 32:
        return put_bytes(put_big_endian(out, 0xA0 + size, 1), content, size)
    if slot.opcode == TEXT or slot.opcode == BYTES:
        out = put_coded(out, (0xD9 if slot.opcode == TEXT else 0xC4) + power, size, 1 << power)
        return put_bytes(out, content, size)
    if slot.opcode == DATETIME and is_in_calendar(number):
        return timestamp_item(out, number)
    if slot.opcode == NAIVE and is_in_calendar(number):
        return naive_item(out, number)
    if slot.opcode == DATE and FIRST_DAY <= number <= LAST_DAY:
        return put_day(out, 10, number)
    if slot.opcode == BOOL and bits < 2:
        return put_big_endian(out, 0xC2 + bits, 1)
    if slot.opcode == UUID and size == 16:
        return uuid_item(out, content)
    return NULL
