import json
import os

from narya.client.lifecycle import stop_host
from narya.home import Home
from narya.testing import sample_server
from tests.importing.conftest import save
from tests.support import in_terminal, run_narya


def test_two_commands_lead_from_an_agents_config_to_a_green_table(home):
    save(".cursor/mcp.json", {"mcpServers": {"notes": sample_server()}})
    try:
        imported = run_narya(home, "import")
        status = run_narya(home, "status", "--check")
    finally:
        stop_host(Home(home))
    assert (imported.returncode, status.returncode) == (0, 0), imported.stderr
    assert "connected" in imported.stdout
    entry = json.loads("{" + imported.stdout.partition("add:")[2] + "}")["narya"]
    assert entry["args"] == ["mcp", "--home", str(home)]
    assert entry["command"].startswith("/")
    assert os.access(entry["command"], os.X_OK)


def test_a_dry_run_of_seventy_servers_fits_the_terminal_and_writes_nothing(scratch):
    servers = {f"server-{n}": {"command": "notes", "args": [n], "excludeTools": ["drop"]} for n in range(70)}
    save(".gemini/settings.json", {"mcpServers": servers})
    shown = in_terminal(scratch / "new", "import", "--dry-run")
    assert "Would add 70 servers" in shown
    assert [line for line in shown.splitlines() if len(line) > 80 and '"command"' not in line] == []
    assert not (scratch / "new").exists()
