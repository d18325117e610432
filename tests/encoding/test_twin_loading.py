"""A compiled build uses every twin that it has built."""

import inspect
from importlib import import_module
from pathlib import Path
from types import GenericAlias

import pytest

import lexkey

TWINS = sorted(Path(lexkey.__file__).parent.glob("*/kernel/pure_*.py"))


@pytest.mark.parametrize("source", TWINS, ids=lambda source: source.stem)
def test_a_kernel_package_exports_the_twin_that_was_chosen(source):
    package = import_module(f"lexkey.{source.parts[-3]}.kernel")
    pure = import_module(f"{package.__name__}.{source.stem}")
    names = [name for name in package.__all__ if hasattr(pure, name)]
    names = [name for name in names if not isinstance(getattr(pure, name), GenericAlias)]
    assert names
    for name in names:
        assert (getattr(package, name) is getattr(pure, name)) != lexkey.COMPILED, name


def test_the_public_encoders_are_compiled_in_a_compiled_build():
    assert inspect.isbuiltin(lexkey.encode_i64) == lexkey.COMPILED
    assert inspect.isbuiltin(lexkey.Encoder().write_i64) == lexkey.COMPILED
