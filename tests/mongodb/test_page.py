"""The code of docs/scaling.md."""

import pytest
from support.pages import ROOT, run_page

pytestmark = pytest.mark.xdist_group("mongodb")


def test_the_pages_code_runs_on_the_cluster(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MONGODB_URL", store.location)
    run_page(ROOT / "docs" / "scaling.md")
    assert dict(store.open()["stock"].scan()) == {("bolt",): 5, ("nut",): 4}
