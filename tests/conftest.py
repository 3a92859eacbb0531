import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def scratch():
    """A folder with a path short enough for a socket, which pytest's own is not."""
    with tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def home(scratch):
    path = scratch / "home"
    path.mkdir(mode=0o700)
    return path


@pytest.fixture(autouse=True)
def _away_from_the_users_setup(monkeypatch, scratch):
    for name in list(os.environ):
        if name.startswith("XDG_") or name.upper().endswith("_PROXY") or name in ("NARYA_HOME", "BROWSER"):
            monkeypatch.delenv(name)
    (scratch / "user").mkdir()
    monkeypatch.setenv("HOME", str(scratch / "user"))
