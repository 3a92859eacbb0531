import pytest

from narya.daemon.lifecycle import stop_host
from narya.home import Home


@pytest.fixture
def home(home):
    """Commands start hosts, and none may outlive its test."""
    yield home
    stop_host(Home(home))
