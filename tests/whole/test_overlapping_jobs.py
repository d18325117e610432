"""What happens between the steps of a job loses no row, and leaves nothing behind."""

from collections import Counter

import pytest
from hypothesis import settings
from support.overlapping_jobs import Overlap


def test_jobs_that_overlap_or_stop_midway_keep_the_models_rows(new_store):
    finished = Counter()
    for seed in range(settings().max_examples // 20):
        with new_store() as store, pytest.MonkeyPatch.context() as monkeypatch:
            print("seed", seed)
            finished += Overlap(store.open(), monkeypatch, seed).run(jobs=12)
    assert len(finished) == 8, finished
