import os
import tempfile
from pathlib import Path

import pytest

import narya
from narya.testing import sample_model, sample_server
from tests.bad_input.capped import capped_host
from tests.cli.conftest import home
from tests.sessions.conftest import project
from tests.sessions.support import PRICED, Chat

__all__ = ["home", "project"]

MODELS = {
    "sample": {"context_window": 10_000_000, "max_output": 128_000},
    "priced": PRICED | {"context_window": 10_000_000},
    "small": {"context_window": 8192},
}


@pytest.fixture(scope="session")
def shared_host():
    """A capped host, and a model that calls the test's `answer` whenever its script is empty."""
    with (
        tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as folder,
        sample_model(lambda request: model.answer(request)) as model,
    ):
        user, home = Path(folder, "user"), Path(folder, "home")
        user.mkdir()
        home.mkdir(mode=0o700)
        with capped_host(
            home,
            {"s": sample_server()},
            {"PATH": os.environ["PATH"], "HOME": str(user)},
            providers={"sample": model.provider() | {"models": MODELS}},
            sessions={"model": "sample/sample"},
        ) as client:
            yield client, model


@pytest.fixture
async def chat(shared_host, project):
    """A new session on the shared host. Whatever the test does, the session must go on after it."""
    client, model = shared_host
    model.answer = lambda _: "Done."
    model.script.clear()
    model.requests.clear()
    pid, logged = client.host().pid, len(client.home.host_log.read_text())
    asynchronous = narya.AsyncClient(client.home.path)
    await asynchronous.set_trust(str(project), True)
    chat = Chat(asynchronous, model, (await asynchronous.create_session(str(project))).id, project)
    yield chat
    await chat.goes_on()
    assert (client.host().pid, model.refusals) == (pid, [])
    assert "Traceback" not in client.home.host_log.read_text()[logged:]
