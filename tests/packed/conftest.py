import pytest
from support.packing import use_tiny_blocks
from support.stores import require


@pytest.fixture(autouse=True)
def extra():
    require("pcodec")


@pytest.fixture
def tiny_blocks(monkeypatch):
    use_tiny_blocks(monkeypatch)
