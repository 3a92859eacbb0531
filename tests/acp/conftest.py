"""One host, model and editor for all of these tests, which run on the editor's asyncio loop."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from narya.testing import sample_model
from tests.acp.support import open_editor
from tests.sessions.support import PRICED, make_repository
from tests.support import background_host
from tests.workspace.support import write


@pytest.fixture(scope="module")
def shared():
    with (
        tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as folder,
        pytest.MonkeyPatch.context() as patch,
        sample_model() as model,
        asyncio.Runner() as runner,
    ):
        home = Path(folder).resolve() / "home"
        home.mkdir(mode=0o700)
        for name in set(os.environ) - {"PATH"}:
            patch.delenv(name)
        patch.setenv("HOME", str(write(home.parent / "user/.profile").parent))
        # The preset for Ollama needs no key, so a list of models would otherwise reach its real port.
        sections = {
            "providers.ollama": model.provider()
            | {"models": {"sample": PRICED | {"context_window": 200_000}}},
            "providers.anthropic": {"url": model.provider("anthropic")["url"]},
            "sessions": {"model": "ollama/sample"},
        }
        with background_host(home, {}, **sections) as client:
            stack = AsyncExitStack()
            editor = runner.run(stack.enter_async_context(open_editor(home, FROM_THE_EDITOR="yes")))
            try:
                yield SimpleNamespace(run=runner.run, model=model, client=client, editor=editor, home=home)
            finally:
                runner.run(stack.aclose())
    assert model.refusals == []


@pytest.fixture
def project(scratch):
    return make_repository(write(scratch / "project/notes.txt", "Buy milk.\n").parent)


@pytest.fixture
def thread(shared, project):
    shared.model.script.clear()
    return shared.run(shared.editor.new(project))
