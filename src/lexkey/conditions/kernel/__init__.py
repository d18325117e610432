"""The hot loops of conditions."""

from lexkey.compiled import use_twins
from lexkey.conditions.kernel.pure_sieves import KeyTest, ValueTest

__all__ = ["KeyTest", "ValueTest"]
use_twins(globals())
