"""Each fuzz target's checks on some of its fixed inputs, without a fuzzer or a sanitizer."""

import importlib

import pytest
from fuzz.run import SHORT_RUNS, fixed_inputs
from support.stores import require


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_target(name):
    if name in ("keys", "columns"):
        require("lexkey.keys.kernel.fast_unpack")
    if name in ("blocks", "catalog", "changes"):
        require("pcodec")
    target = importlib.import_module(f"fuzz.{name}")
    for data in fixed_inputs(target, 100 if name == "changes" else 300):
        target.check(data)
