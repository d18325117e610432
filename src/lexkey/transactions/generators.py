"""Tells whether a `with` statement is inside a generator, and whether that generator has yielded.

A generator shares its caller's thread, task and context, so only its frame tells the two apart.
"""

import dis
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import CodeType, FrameType

_ENTERING = {"__enter__", "__aenter__", "enter_context", "enter_async_context"}
_GENERATOR = CO_GENERATOR | CO_ASYNC_GENERATOR
_YIELD_FROM, _AWAIT = 2, 3


@lru_cache(maxsize=256)
def _pause_at(code: CodeType, offset: int) -> int:
    """Which kind of pause comes next. The low bits of the `RESUME` that follows it say so."""
    later = (each for each in dis.get_instructions(code) if each.offset >= offset)
    return next(((each.arg or 0) & 3 for each in later if each.opname == "RESUME"), 0)


def holding_generator(frame: FrameType | None) -> FrameType | None:
    """The generator whose `with` statement `frame` is entering, if it is in one.

    A generator that is itself being entered, as by `@contextmanager`, yields to the body of its
    caller's `with` statement. So the search goes on from that caller.
    """
    while frame is not None:
        if frame.f_code.co_name in _ENTERING:
            frame = frame.f_back
            continue
        if not frame.f_code.co_flags & _GENERATOR:
            return None
        caller = frame.f_back
        while caller is not None and _delegates(caller):
            caller = caller.f_back
        if caller is None or caller.f_code.co_name not in _ENTERING:
            return frame
        frame = caller
    return None


def _delegates(frame: FrameType) -> bool:
    code = frame.f_code
    return bool(code.co_flags & CO_GENERATOR) and _pause_at(code, frame.f_lasti) == _YIELD_FROM


def has_yielded(generator: FrameType) -> bool:
    """Whether it is stopped at a `yield`: it is neither running nor waiting at an `await`."""
    return generator.f_back is None and _pause_at(generator.f_code, generator.f_lasti) != _AWAIT
