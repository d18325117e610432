"""The hot loops of conditions."""

from lexkey.compiled import use_twins
from lexkey.conditions.kernel.comparisons import checked_test, checked_values, comparison_test
from lexkey.conditions.kernel.cuts import KeyCuts
from lexkey.conditions.kernel.pure_filters import KeyTest, ValueTest

__all__ = ["KeyCuts", "KeyTest", "ValueTest", "checked_test", "checked_values", "comparison_test"]
use_twins(globals())
