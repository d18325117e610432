"""Lets a test act between the commits of a job that runs in steps."""

import itertools

from lexkey.jobs.steps import run_steps


def pausing(action):
    """A `run_steps` that calls `action(number)` before each step."""

    def run(router, step, state):
        for number in itertools.count():
            action(number)
            results = []
            run_steps(router, lambda *given, into=results: into.append(step(*given)), state)
            if (state := results[-1]) is None:
                return

    return run
