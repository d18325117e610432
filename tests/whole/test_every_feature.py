"""Every feature against one model. `LEXKEY_TEST_MINUTES=20` goes on for that long, an engine."""

import os
import time

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from support.stores import require

MINUTES = float(os.environ.get("LEXKEY_TEST_MINUTES", "0"))


@pytest.mark.timeout(300 + 120 * MINUTES)
def test_every_feature_together_matches_the_model(new_store):
    require("pcodec")
    from support.whole_machine import WholeMachine

    few = settings(max_examples=settings().max_examples // 10, stateful_step_count=40)
    run_state_machine_as_test(lambda: WholeMachine(new_store), settings=few)
    deadline, runs = time.monotonic() + 60 * MINUTES, 0
    while time.monotonic() < deadline:
        fresh = settings(few, max_examples=30, derandomize=False, phases=[Phase.generate])
        run_state_machine_as_test(lambda: WholeMachine(new_store), settings=fresh)
        print(runs := runs + 30, "runs", flush=True)
