"""The compiled `encode_*` functions and `Encoder` do all that their pure twins do."""

import copy
import inspect
import math
import pickle
from decimal import Decimal
from enum import IntEnum, StrEnum
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.stores import require

from lexkey import EncodeError, LexKey
from lexkey.encoding.kernel import pure_wire

fast_wire = require("lexkey.encoding.kernel.fast_wire")

FUNCTIONS = [name for name in pure_wire.__all__ if name != "Encoder"]
METHODS = [name for name in vars(pure_wire.Encoder) if not name.startswith("_")]
EDGES = [
    *(
        s * 2**n + step
        for s in (1, -1)
        for n in (0, 7, 8, 15, 16, 31, 32, 63, 64)
        for step in (-1, 0)
    ),
    *(0.0, -0.0, 0.1, 5e-324, -1e-60, 3.4028235e38, 3.5e38, math.inf, -math.inf, math.nan),
    *(None, True, False, 10**400, Decimal(1), UUID(int=1), str(UUID(int=1))),
    *("", "a", "a\0é\U0001f600", "\ud800", "x" * 5000, b"", b"\0", bytearray(b"a"), LexKey(b"a")),
    *(np.True_, np.int8(-1), np.uint64(2**64 - 1), np.float32(0.5), np.str_("a")),
    *(IntEnum("Level", "LOW").LOW, StrEnum("Colour", "RED").RED),
    *((), [b""], (b"", b""), [b"a", b"", b"bc"], [b"a", "b"], (LexKey(b"a"), b"b"), {b"a"}),
]
values = st.one_of(
    st.sampled_from(EDGES),
    st.integers(-(2**65), 2**65),
    st.floats(),
    st.text(),
    st.binary(max_size=200),
    st.lists(st.binary(max_size=3), max_size=4),
)


class Tagged(fast_wire.Encoder):
    def __init__(self, tag):
        super().__init__()
        self.tag = tag


def outcome(function, *arguments, **keywords):
    try:
        result = function(*arguments, **keywords)
    except EncodeError as error:
        return str(error)
    if result is getattr(function, "__self__", ...):
        return "itself"
    return type(result), result, hash(result)


def parameters(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_edge_values_are_encoded_and_refused_alike(name):
    pure, fast = getattr(pure_wire, name), getattr(fast_wire, name)
    [keyword] = parameters(pure)
    for value in EDGES:
        assert outcome(fast, value) == outcome(fast, **{keyword: value}) == outcome(pure, value)


@given(values)
def test_random_values_are_encoded_and_refused_alike(value):
    for name in FUNCTIONS:
        assert outcome(getattr(fast_wire, name), value) == outcome(getattr(pure_wire, name), value)


def assert_alike(calls):
    pure, fast = pure_wire.Encoder(), fast_wire.Encoder()
    for name, value in calls:
        arguments = [value] * len(parameters(getattr(pure, name)))
        assert outcome(getattr(fast, name), *arguments) == outcome(getattr(pure, name), *arguments)
        assert (len(fast), fast.as_bytes()) == (len(pure), pure.as_bytes())


def test_encoders_write_edge_values_alike():
    assert_alike((name, value) for value in EDGES for name in METHODS)


@given(st.lists(st.tuples(st.sampled_from(METHODS), values), max_size=30))
def test_encoders_follow_random_calls_alike(calls):
    assert_alike(calls)


def test_help_says_the_same_of_both():
    pairs = [(getattr(pure_wire, name), getattr(fast_wire, name)) for name in pure_wire.__all__]
    pairs += [(getattr(pure_wire.Encoder, m), getattr(fast_wire.Encoder, m)) for m in METHODS]
    for pure, fast in pairs:
        assert fast.__doc__.split() == pure.__doc__.split()
        assert inspect.isclass(pure) or parameters(fast) == parameters(pure)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_compiled_encoder_is_subclassed_copied_and_pickled(clone):
    assert clone(fast_wire.Encoder().write_u8(1)).write_u8(2).freeze() == b"\1\2"
    original = Tagged("t").write_string("a")
    cloned = clone(original).write_string("b")
    assert (cloned.tag, cloned.as_bytes(), original.as_bytes()) == ("t", b"ab", b"a")
