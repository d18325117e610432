"""Lets a test act between the commits of a job that runs in steps."""

import itertools
from types import SimpleNamespace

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
