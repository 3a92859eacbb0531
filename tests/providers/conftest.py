import pytest

from tests.providers.support import Heard, Network


@pytest.fixture
def network(monkeypatch):
    return Network(monkeypatch)


@pytest.fixture
def heard():
    return Heard()
