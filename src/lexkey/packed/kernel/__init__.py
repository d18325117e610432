"""The kernel that turns a block's columns back into stored keys and values."""

from lexkey.compiled import use_twins
from lexkey.packed.kernel.pure_assembly import Assembled, Template

__all__ = ["Assembled", "Template"]
use_twins(globals())
