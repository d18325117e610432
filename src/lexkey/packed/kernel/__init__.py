"""The kernel that turns a block's columns back into stored keys and values."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED
from lexkey.packed.kernel.pure_assembly import Cells

if TYPE_CHECKING or not COMPILED:
    from lexkey.packed.kernel.pure_assembly import Assembled, Template
else:
    from lexkey.packed.kernel.fast_assembly import Assembled, Template

__all__ = ["Assembled", "Cells", "Template"]
