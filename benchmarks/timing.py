"""Times contenders in turn, and refuses to compare any that give different answers."""

import gc
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

ROUNDS = 15


class Result(NamedTuple):
    job: str
    unit: str
    costs: dict[str, float]
    """For each contender, nanoseconds (or bytes) per unit."""


class Contender(NamedTuple):
    run: Callable[[Any], Any]
    """The timed part. It gets what `subject` yields."""
    subject: Callable[[], AbstractContextManager] = nullcontext
    """Entered afresh, untimed, for each round."""
    answer: Callable[[Any, Any], Any] = lambda subject, returned: returned
    """Untimed: what must be the same for every contender."""


def race(
    job: str, unit: str, units: int | dict[str, int], contenders: dict[str, Contender]
) -> Result:
    """Each contender's best round. The collector stays on, as it is in a user's program."""
    if isinstance(units, int):
        units = dict.fromkeys(contenders, units)
    best = dict.fromkeys(contenders, float("inf"))
    answers = {}
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            with contender.subject() as subject:
                gc.collect()
                start = perf_counter()
                returned = contender.run(subject)
                best[name] = min(best[name], perf_counter() - start)
                if name not in answers:
                    answers[name] = hash(repr(contender.answer(subject, returned)))
                del returned
    if len(set(answers.values())) > 1:
        raise SystemExit(f"{job}: the contenders disagree; their answers hash to {answers}")
    return Result(job, unit, {name: best[name] * 1e9 / units[name] for name in best})


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def disk_bytes(directory):
    return sum(file.stat().st_blocks * 512 for file in directory.rglob("*"))
