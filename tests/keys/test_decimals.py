"""A Decimal key is exact and in numeric order, whatever the decimal context."""

import decimal
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fields import KINDS

from lexkey import Desc, EncodeError, KeySchema

ASCENDING, DESCENDING = (KeySchema({"amount": each, "n": int}) for each in (Decimal, Desc[Decimal]))
# Any rounding, or any other signal, raises.
NARROW = decimal.Context(prec=3, Emin=-5, Emax=5, capitals=0, clamp=1)
NARROW.traps = dict.fromkeys(NARROW.traps, True)
EDGES = [*KINDS["Decimal"].edges, *(Decimal(f"0.{'3' * 39}{last}") for last in range(10))]


def assert_exact_and_ordered(numbers):
    for schema in (ASCENDING, DESCENDING):
        usual = schema.pack_many((number, 0) for number in numbers)
        with decimal.localcontext(NARROW):
            assert schema.pack_many((number, 0) for number in numbers) == usual
            in_key_order = [number for number, _ in schema.unpack_many(sorted(set(usual)))]
        assert in_key_order == sorted(set(numbers), reverse=schema is DESCENDING)


def test_forty_digits_and_extreme_exponents():
    assert_exact_and_ordered(EDGES)


@given(st.lists(KINDS["Decimal"].values, min_size=2, max_size=12))
def test_random_numbers(numbers):
    assert_exact_and_ordered(numbers)


@pytest.mark.parametrize(
    "spellings",
    [["0", "-0", "0.000", "-0E+99"], ["1", "1.0", "1.00", "0.1E+1"], ["-1E+2", "-100", "-100.0"]],
)
def test_one_number_is_one_key(spellings):
    assert len({ASCENDING.pack((Decimal(text), 0)) for text in spellings}) == 1


def test_the_largest_size_fits_and_trailing_zeros_do_not_count():
    longest = "7" * 1000
    texts = [longest, f"-{longest}000", f"7.{longest[1:]}E-{'9' * 18}", "1." + "0" * 5000]
    assert_exact_and_ordered([Decimal(text) for text in texts])
    assert ASCENDING.unpack(ASCENDING.pack((int(longest), 0))) == (Decimal(longest), 0)


@pytest.mark.parametrize(
    "too_long",
    [
        lambda: Decimal("7" * 1001),
        lambda: Decimal("1E-1" + "0" * 18),
        lambda: Decimal("0." + "7" * 5_000_000),
        lambda: 10**1000,
        lambda: 1 << 100_000_000,  # Converting this to a Decimal would take hours.
    ],
)
def test_past_the_size_is_refused_briefly(too_long):
    with pytest.raises(EncodeError, match=r"'amount'.*at most 1000") as raised:
        ASCENDING.pack((too_long(), 0))
    assert len(str(raised.value)) < 400
