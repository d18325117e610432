# A key's fields as C structs, and the calendar arithmetic that every kernel shares.

from cpython.mem cimport PyMem_Malloc
from libc.stdint cimport int64_t

cdef enum Kind:
    UNSIGNED, SIGNED, FLOAT, BOOL, UUID, DATETIME, TIMEDELTA, DATE, TEXT, BYTES

cdef struct Slot:
    Kind kind
    Py_ssize_t width  # 0 if it varies
    bint nullable
    bint escaped
    bint one_zero
    unsigned char inversion  # ff if descending, else 00


cdef inline Slot* plan_slots(tuple fields) except NULL:
    """One slot a field. The caller frees them with PyMem_Free."""
    kinds = {
        "bool": BOOL, "uuid": UUID, "datetime": DATETIME, "timedelta": TIMEDELTA, "date": DATE,
        "str": TEXT, "bytes": BYTES, "fixed": BYTES, "f32": FLOAT, "f64": FLOAT,
        "u8": UNSIGNED, "u16": UNSIGNED, "u32": UNSIGNED, "u64": UNSIGNED,
        "i8": SIGNED, "i16": SIGNED, "i32": SIGNED, "i64": SIGNED,
    }
    cdef list plans = []
    for field in fields:
        plans.append((
            kinds[field.kind], field.width, field.nullable, field.escaped, field.one_zero,
            0xFF if field.descending else 0,
        ))
    cdef Slot* slots = <Slot*>PyMem_Malloc((len(plans) + 1) * sizeof(Slot))
    if slots == NULL:
        raise MemoryError
    cdef Slot* slot = slots
    for plan in plans:
        slot.kind, slot.width, slot.nullable, slot.escaped, slot.one_zero, slot.inversion = plan
        slot += 1
    return slots


# Both functions count years from March, so that a leap day is the last day of its year.
# They hold for the years 1 to 9999, where no operand is negative.
cdef enum:
    MARCH_OF_YEAR_ZERO = -719468  # in days since 1970
    FIRST_DAY = -719162  # 0001-01-01
    LAST_DAY = 2932896  # 9999-12-31


cdef inline int64_t day_number(int year, int month, int day) noexcept:
    """Days since 1970-01-01."""
    if month < 3:
        year -= 1
        month += 12
    return (
        MARCH_OF_YEAR_ZERO + 365 * year + year // 4 - year // 100 + year // 400
        + (153 * (month - 3) + 2) // 5 + day - 1
    )


cdef inline (int, int, int) calendar_date(int64_t days) noexcept:
    """The year, month and day of a count of days since 1970-01-01."""
    cdef unsigned int quarters = 4 * <unsigned int>(days - MARCH_OF_YEAR_ZERO) + 3
    cdef unsigned int century = quarters // 146097
    quarters = (quarters % 146097) | 3
    cdef int year = 100 * century + quarters // 1461
    cdef int day_of_year = quarters % 1461 // 4
    cdef int month = (5 * day_of_year + 2) // 153
    cdef int day = day_of_year - (153 * month + 2) // 5 + 1
    if month < 10:
        return year, month + 3, day
    return year + 1, month - 9, day
