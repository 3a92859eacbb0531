import shutil

import pytest

from narya.providers import account
from narya.sessions import runner
from narya.testing import sample_model
from tests.sessions.support import open_chat
from tests.support import PATIENCE


@pytest.fixture(autouse=True)
def _no_hurry(monkeypatch):
    """On a busy machine, a turn would otherwise start without its servers' tools or its model's window."""
    monkeypatch.setattr(runner, "WAIT_FOR_SERVERS", PATIENCE)
    monkeypatch.setattr(account, "_LOOK_UP_SECONDS", PATIENCE)


@pytest.fixture
def project(scratch):
    folder = scratch / "project"
    folder.mkdir()
    (folder / "notes.txt").write_text("Buy milk.\n")
    return folder


@pytest.fixture
def model():
    with sample_model() as server:
        yield server
    assert server.refusals == []


@pytest.fixture
async def chat(project):
    async with open_chat(project) as opened:
        yield opened


@pytest.fixture
def clock(mock_clock):
    """It runs as a real one does, since the model is in threads, and a test jumps over the long waits."""
    mock_clock.rate = 1
    return mock_clock


@pytest.fixture
def no_sandbox(scratch, monkeypatch):
    """The host's PATH has the usual programs, and no bubblewrap."""
    (scratch / "bin").mkdir()
    for name in ("cat", "git", "grep", "ls", "touch", "wc"):
        (scratch / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(scratch / "bin"))
