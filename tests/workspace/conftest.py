import pytest


@pytest.fixture
def project(scratch):
    path = scratch / "user" / "project"
    (path / ".git").mkdir(parents=True)
    return path
