import json
import os
import subprocess
from pathlib import Path

import pytest

import narya
from narya.daemon.lifecycle import stop_host
from narya.home import Home
from narya.testing import http_sample_server, sample_server
from tests.handover.agents import Codex, Opencode
from tests.handover.model import offer_in, results_in, scripted_model
from tests.support import NARYA, received

INSTRUCTIONS = "File every note under Ulmo."


@pytest.fixture
def home():
    """The default one, which an agent must find by itself."""
    yield (home := Home())
    stop_host(home)


@pytest.mark.timeout(170)
@pytest.mark.parametrize("agent", [Opencode(), Codex()], ids=["opencode", "codex"])
def test_a_model_gets_through_narya_what_it_got_without(agent, home, scratch):
    project, journal, config = scratch / "project", scratch / "journal", Path.home() / agent.file
    project.mkdir()
    config.parent.mkdir(parents=True)
    environment = {"HOME": os.environ["HOME"], "PATH": os.defpath, "TOKEN": "sesame"} | agent.environment()

    def run(*command):
        options = {"cwd": project, "env": environment, "stdin": subprocess.DEVNULL, "text": True}
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    def session(folder):
        """Returns what the model was offered."""
        model.requests.clear()
        run(*agent.command())
        about, echoed, _ = results_in(model.requests[-1])
        assert (folder in about, str(project) in about, "hello" in echoed) == (True, True, True)
        assert {call["message"]["params"]["name"] for call in received(journal, "tools/call")} == {"about"}
        return offer_in(model.requests[0])

    notes = sample_server(instructions=INSTRUCTIONS, journal=journal) | {"env": {"FOLDER": "first-folder"}}
    with scripted_model() as model, http_sample_server(require_header="Authorization: Bearer sesame") as web:
        model.calls = [
            agent.call("notes", "about"),
            agent.call("web", "echo", text="hello"),
            agent.call("notes", "add", a=1, b=2),
        ]
        config.write_text(original := agent.config(model.url, notes, web.url))
        before = session("first-folder")
        assert INSTRUCTIONS in json.dumps(before)

        run(*NARYA, "import", "--apply")
        assert web.url not in config.read_text()
        config.write_text(config.read_text().replace("first-folder", "second-folder"))
        assert session("second-folder") == before
        assert [server.calls for server in narya.Client(home).tool_servers()] == [1, 1]

    run(*NARYA, "import", "--undo")
    assert config.read_text() == original.replace("first-folder", "second-folder")
