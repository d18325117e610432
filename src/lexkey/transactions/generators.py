"""Tells whether a `with` statement is inside a generator, and whether that generator has yielded.

A generator shares its caller's thread, task and context, so only its frame tells the two apart.
"""

import dis
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType, FrameType

_ENTERING = {"__enter__", "__aenter__"}
_GENERATOR = CO_GENERATOR | CO_ASYNC_GENERATOR
_AWAITING = CO_COROUTINE | CO_ASYNC_GENERATOR
_YIELD_FROM, _AWAIT = 2, 3


@lru_cache(maxsize=256)
def _pause_at(code: CodeType, offset: int) -> int:
    """Which kind of pause comes next. The low bits of the `RESUME` that follows it say so."""
    later = (each for each in dis.get_instructions(code) if each.offset >= offset)
    return next(((each.arg or 0) & 3 for each in later if each.opname == "RESUME"), 0)


def holding_generator(frame: FrameType | None, is_statement: bool) -> FrameType | None:
    """The generator that may yield while the block that `frame` is entering is open, if any.

    A `with` statement ends its block in its own frame. A block that is entered in any other way,
    as by an `ExitStack`, may outlast every function up to the nearest generator. And a generator
    that is itself being entered, as by `@contextmanager`, hands the block on to its caller.
    """
    if is_statement and frame is not None and not frame.f_code.co_flags & _GENERATOR:
        return None
    while frame is not None:
        code, caller = frame.f_code, frame.f_back
        if code.co_flags & CO_COROUTINE and not (caller and caller.f_code.co_flags & _AWAITING):
            return None  # It is the whole of a task, and what runs the event loop is no part of it.
        if code.co_flags & _GENERATOR and code.co_name != "<genexpr>":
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
