"""Each embedded adapter passes the public suite, and the suite fails one that breaks a rule."""

from contextlib import closing

import pytest

from lexkey.backends.memory import MemoryBackend
from lexkey.backends.opening import open_backend
from lexkey.backends.settings import Settings
from lexkey.testing import BackendConformance


class TestEveryEngine(BackendConformance):
    @pytest.fixture
    def backend(self, store):
        with closing(open_backend(store.location, store.engine, Settings(sync=False))) as backend:
            yield backend


class LiveSnapshots(MemoryBackend):
    def snapshot(self, stop=None):
        view = super().snapshot()
        view.get = self.get
        return view


class InclusiveStops(MemoryBackend):
    def snapshot(self, stop=None):
        view = super().snapshot()
        read = view.read
        view.read = lambda start, stop, reverse, *rest: read(
            start, stop if reverse or stop is None else stop + b"\0", reverse, *rest
        )
        return view


class LastWriterWins(MemoryBackend):
    single_writer = False


class StaleWriters(MemoryBackend):
    def begin(self):
        view = super().begin()
        view.get_many = lambda keys: [None] * len(keys)
        return view


class UnboundedLookups(MemoryBackend):
    def snapshot(self, stop=None):
        view = super().snapshot()
        view.get_some = view.get_many
        return view


class ForgetfulVacuum(MemoryBackend):
    def vacuum(self, alone):
        self.close()


@pytest.mark.parametrize(
    ("faulty", "test"),
    [
        (LiveSnapshots, "test_a_snapshot_keeps_the_moment_that_it_was_made"),
        (InclusiveStops, "test_a_range_takes_its_start_and_leaves_its_stop"),
        (LastWriterWins, "test_writers_that_may_overlap_detect_conflicts"),
        (StaleWriters, "test_writers_that_may_overlap_detect_conflicts"),
        (UnboundedLookups, "test_many_large_values_come_a_few_at_a_time"),
        (ForgetfulVacuum, "test_vacuum_changes_no_row_and_no_view_or_is_refused"),
    ],
)
def test_the_suite_catches_a_faulty_adapter(faulty, test):
    with pytest.raises(AssertionError):
        getattr(BackendConformance(), test)(faulty())
