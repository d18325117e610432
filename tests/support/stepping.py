"""Lets a test act between the commits of a job that runs in steps."""

import itertools
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from lexkey.jobs.steps import run_steps


def pausing(action):
    """A `run_steps` that calls `action(number)` before each step."""

    def run(router, *tasks, **options):
        numbers = itertools.count()

        def write(work):
            action(next(numbers))
            return router.write(work)

        return run_steps(SimpleNamespace(backend=router.backend, write=write), *tasks, **options)

    return run


class Killed(BaseException):
    pass


@contextmanager
def killed_after(db, commits):
    """Ends the `with` block as a kill would, once `db` has made so many commits of small steps.

    The job cannot write to clean up either. The result's `is_killed` says whether it came to that.
    With None for `commits`, the job runs as usual.
    """
    write, count, job = db._router.write, itertools.count(), SimpleNamespace(is_killed=False)

    def write_until_killed(*arguments, **options):
        if next(count) >= commits:
            raise Killed
        return write(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        if commits is not None:
            patch.setattr("lexkey.jobs.steps.STEP_ROWS", 4)
            patch.setattr(db._router, "write", write_until_killed)
        try:
            yield job
        except Killed:
            job.is_killed = True
