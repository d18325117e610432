"""Every read of a rollup equals that of a plain model, whatever has happened to its source."""

from support.rollup_machine import check_rollups


def test_rollups_equal_the_model(new_store, engine):
    check_rollups(new_store, 15 if engine == "memory" else 2)
