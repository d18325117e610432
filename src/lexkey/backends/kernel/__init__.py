"""The hot loops that drain an engine's iterator. `fast_pump` is Cython; `pure_pump` its twin."""

from typing import TYPE_CHECKING

from lexkey.twins import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.backends.kernel.pure_pump import longest, pump_cursor, pump_iterator
else:
    from lexkey.backends.kernel.fast_pump import longest, pump_cursor, pump_iterator

__all__ = ["longest", "pump_cursor", "pump_iterator"]
