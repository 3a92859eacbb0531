import os
from pathlib import Path

import pytest

import narya
from narya.testing import Call, Reply, sample_model
from tests.support import run_narya


@pytest.mark.timeout(300)
async def test_a_tool_server_in_go_is_built_at_install_and_called_in_a_turn(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['NARYA_TEST_GO']}/bin", prepend=os.pathsep)
    monkeypatch.setenv("CGO_ENABLED", "0")
    monkeypatch.setenv("GOPROXY", "off")
    installed = run_narya(home, "packages", "install", Path(__file__).with_name("package"), "--yes")
    assert installed.returncode == 0, installed.stderr

    script = [Reply(calls=[Call("letters__reverse", {"text": "stressed"})]), "Done."]
    with sample_model(script) as model:
        async with narya.open_host(home, model.config()) as host:
            await host.ready()
            session = await host.client.create_session(directory=str(tmp_path))
            turn = await host.client.run(session.id, "Reverse it.")
    assert turn.status == "completed"
    assert model.requests[1].messages[-1].text == "desserts"
