"""Ctrl-C and SIGTERM: both unwind the command, so that it cleans up and says what it did."""

import select
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any, NoReturn

_SIGNALS = signal.SIGINT, signal.SIGTERM


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__("interrupted" if number == signal.SIGINT else "terminated")
        self.status = 128 + number


def _interrupt(number: int, _: object = None) -> NoReturn:
    raise Interrupted(number)


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    # A shell starts its background jobs with Ctrl-C ignored, and it must stay so.
    heard = [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heard}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def raising() -> AbstractContextManager[None]:
    """A `with` block in which either signal raises `Interrupted`."""
    return _handled_by(_interrupt)


@contextmanager
def postponed() -> Iterator[None]:
    """A `with` block that finishes before either signal takes effect."""
    arrived: list[int] = []
    with _handled_by(lambda number, _: arrived.append(number)):
        yield
    if arrived:
        _interrupt(arrived[0])


def wait_for_input(stream: IO[str]) -> None:
    """Return once `stream`, which has nothing buffered, can be read, or raise `Interrupted`.

    A signal that comes just before a read begins does not interrupt that read, and Python runs
    no handler until the read returns. So this waits in short steps, between which handlers run.
    """
    if sys.platform != "win32":  # There `select` takes only sockets.
        while not select.select([stream], [], [], 0.1)[0]:
            pass
