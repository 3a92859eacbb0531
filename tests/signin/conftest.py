import pytest

from tests.signin.protected import protected_server
from tests.signin.provider import running_provider

KINDS = {
    "modern": {},
    "older": {"revisions": ["2025-11-25"]},
    "sse": {"transport": "sse"},
}


@pytest.fixture
def provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def tracker(provider):
    with protected_server(provider) as server:
        yield server


@pytest.fixture(params=KINDS)
def any_tracker(provider, request):
    with protected_server(provider, **KINDS[request.param]) as server:
        yield server
