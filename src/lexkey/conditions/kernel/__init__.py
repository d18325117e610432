"""The hot loops of conditions. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.conditions.kernel.pure_sieves import KeyTest, ValueTest
else:
    from lexkey.conditions.kernel.fast_sieves import KeyTest, ValueTest

__all__ = ["KeyTest", "ValueTest"]
