import json
import os
import subprocess

import pytest

from narya.daemon.lifecycle import stop_host
from narya.home import Home
from narya.testing import sample_server
from tests.importing.conftest import load, save
from tests.support import in_terminal, run_narya


@pytest.fixture
def stopping(home):
    yield
    stop_host(Home(home))


def call_as_the_agent(entry, tool, **options):
    """Start an entry as an agent does, and return a tool's result."""
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    environment = {name: os.environ[name] for name in ("HOME", "PATH")} | entry.get("env", {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([entry["command"], *entry["args"]], env=environment, **pipes, **options) as bridge:
        for method, params in (("initialize", hello), ("tools/call", {"name": tool, "arguments": {}})):
            print(
                json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}),
                file=bridge.stdin,
            )
            reply = next(each for each in map(json.loads, bridge.stdout) if each.get("id") == method)
    return reply["result"]


@pytest.mark.usefixtures("stopping")
def test_one_command_leads_from_an_agents_config_to_its_server_running_through_narya(home, scratch):
    path = save(
        ".cursor/mcp.json", {"mcpServers": {"notes": sample_server() | {"env": {"A": "1", "B": "2"}}}}
    )
    save(".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(notes:about)"]}})
    imported = run_narya(home, "import", "--apply")
    assert (imported.returncode, run_narya(home, "status", "--check").returncode) == (0, 0), imported.stderr
    assert "connected" in imported.stdout
    assert run_narya(home, "call", "notes", "about").returncode == 1

    entry = load(path)["mcpServers"]["notes"] | {"env": {"A": "edited", "C": "added"}}
    save(path, {"mcpServers": {"notes": entry}})
    about = call_as_the_agent(entry, "about", cwd=home)["structuredContent"]
    assert [about["env"].get(name) for name in "ABC"] == ["edited", None, "added"]
    assert about["cwd"] == str(home)


def test_a_dry_run_of_seventy_servers_fits_the_terminal_and_writes_nothing(scratch):
    servers = {f"server-{n}": {"command": "notes", "args": [n], "excludeTools": ["drop"]} for n in range(70)}
    save(".gemini/settings.json", {"mcpServers": servers})
    shown = in_terminal(scratch / "new", "import", "--dry-run")
    assert "Would add 70 servers" in shown
    assert [line for line in shown.splitlines() if len(line) > 80] == []
    assert not (scratch / "new").exists()
