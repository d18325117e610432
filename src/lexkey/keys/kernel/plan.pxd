# A key's fields as C structs, and the calendar arithmetic that every kernel shares.

from cpython.mem cimport PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

# As in kinds.py. A kernel leaves to Python any opcode for which it has no branch.
cdef enum Opcode:
    PYTHON
    UNSIGNED, SIGNED, FLOAT, BOOL, UUID, DATETIME, NAIVE, NANOS, TIMEDELTA, DATE, TEXT, BYTES

cdef struct Slot:
    Opcode opcode
    Py_ssize_t width  # 0 if it varies
    bint nullable
    bint escaped
    bint one_zero
    bint takes_the_rest
    unsigned char inversion  # ff if descending, else 00
    PyObject* field
    PyObject* members  # the dict of Field.member_table, or NULL


cdef inline tuple member_tables(tuple fields, object enumerations):
    return tuple([field.member_table((enumerations or {}).get(field.name)) for field in fields])


cdef inline Slot* plan_slots(tuple fields, tuple tables) except NULL:
    """One slot a field. They borrow from both tuples, and the caller frees them with PyMem_Free.

    `tables` is the result of `member_tables`, or None where members do not matter.
    """
    opcodes = {
        "PYTHON": PYTHON, "UNSIGNED": UNSIGNED, "SIGNED": SIGNED, "FLOAT": FLOAT, "BOOL": BOOL,
        "UUID": UUID, "DATETIME": DATETIME, "NAIVE": NAIVE, "NANOS": NANOS,
        "TIMEDELTA": TIMEDELTA, "DATE": DATE, "TEXT": TEXT, "BYTES": BYTES,
    }
    cdef list plans = []
    for field in fields:
        plans.append((
            opcodes[field.traits.opcode.name], field.width, field.nullable, field.escaped,
            field.one_zero, field.takes_the_rest, 0xFF if field.descending else 0,
        ))
    cdef Slot* slots = <Slot*>PyMem_Malloc((len(plans) + 1) * sizeof(Slot))
    if slots == NULL:
        raise MemoryError
    cdef Slot* slot
    cdef Py_ssize_t i
    for i in range(len(plans)):
        slot = &slots[i]
        (
            slot.opcode, slot.width, slot.nullable, slot.escaped, slot.one_zero,
            slot.takes_the_rest, slot.inversion,
        ) = plans[i]
        field, table = fields[i], None if tables is None else tables[i]
        slot.field = <PyObject*>field
        slot.members = NULL if table is None else <PyObject*>table
    return slots


# The calendar's functions count years from March, so that a leap day is the last day of its year.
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


cdef inline bint is_in_calendar(int64_t microseconds) noexcept:
    """Whether this long after 1970-01-01 is within the years 1 to 9999."""
    cdef int64_t day = 86_400_000_000
    return FIRST_DAY * day <= microseconds < (LAST_DAY + 1) * day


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
