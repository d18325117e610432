"""Several versions of a program use one table, in one process and in many."""

from support.rolling_deploy import check_rolling_deploy
from support.version_model import check_versions


def test_no_version_loses_or_changes_what_another_wrote(new_store, engine):
    check_versions(new_store, 50 if engine == "memory" else 6)


def test_old_workers_write_through_a_deploy_and_a_rollback(store_on):
    check_rolling_deploy(store_on("lmdb"))
