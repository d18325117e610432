"""The path to an engine."""

from lexkey.compiled import use_twins
from lexkey.transactions.kernel.buffer import Buffer
from lexkey.transactions.kernel.pure_calls import EngineCalls, EngineView

__all__ = ["Buffer", "EngineCalls", "EngineView"]
use_twins(globals())
