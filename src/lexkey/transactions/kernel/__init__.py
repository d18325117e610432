"""The path to an engine. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.transactions.kernel.pure_buffer import Buffer
    from lexkey.transactions.kernel.pure_calls import EngineCalls, EngineView
else:
    from lexkey.transactions.kernel.fast_buffer import Buffer
    from lexkey.transactions.kernel.fast_calls import EngineCalls, EngineView

__all__ = ["Buffer", "EngineCalls", "EngineView"]
