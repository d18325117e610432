"""Clients with several versions of a program use one table on the cluster."""

import pytest
from support.rolling_deploy import check_rolling_deploy
from support.version_model import check_versions

pytestmark = pytest.mark.xdist_group("mongodb")


def test_no_version_loses_or_changes_what_another_wrote(new_store):
    check_versions(new_store, 3, steps=12)


def test_old_clients_write_through_a_deploy_and_a_rollback(store):
    check_rolling_deploy(store)
