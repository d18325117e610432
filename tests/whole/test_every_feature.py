"""Every feature against one model.

`LEXKEY_TEST_MINUTES=20 pytest -s tests/whole/test_every_feature.py -k lmdb` goes on with random
runs for that long. A failure prints its steps.
"""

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

    # A run takes about a second, which is too long for shrinking.
    runs = settings().max_examples // 10
    few = settings(max_examples=runs, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(lambda: WholeMachine(new_store), settings=few)
    deadline = time.monotonic() + 60 * MINUTES
    while time.monotonic() < deadline:
        fresh = settings(few, max_examples=20, derandomize=False)
        run_state_machine_as_test(lambda: WholeMachine(new_store), settings=fresh)
        print(runs := runs + 20, "runs", flush=True)
