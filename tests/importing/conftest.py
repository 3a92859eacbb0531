import json
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from narya.cli import importing, narya
from narya.home import Home
from narya.importing.entry_transport import bridge_command
from narya.importing.parse_files import read_document


def save(path, content):
    """Write a file, at a path that may start from the scratch HOME."""
    path = Path.home() / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def load(path):
    return read_document(Path.home() / path)


def through_narya(home, *words):
    """The transport that a handover gives an entry."""
    return {"command": bridge_command(Home(home))[0], "args": ["mcp", "--home", str(home), *words]}


def servers_in(home):
    config = home / "config.toml"
    return tomllib.loads(config.read_text()).get("servers", {}) if config.exists() else {}


@pytest.fixture(autouse=True)
def _away_from_the_users_agents(monkeypatch, scratch):
    for name in (
        "CODEX_HOME",
        "CLAUDE_CONFIG_DIR",
        "CLINE_DIR",
        "MCP_TIMEOUT",
        "MCP_TOOL_TIMEOUT",
        "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(scratch / "etc/settings.json"))
    monkeypatch.chdir(scratch)


@pytest.fixture
def run_import(home, monkeypatch):
    """The command without its host, so that no sample's program is run and no url is contacted."""
    monkeypatch.setattr(importing, "CommandClient", lambda **_: None)
    monkeypatch.setattr(importing, "show_first_results", lambda *_: True)
    monkeypatch.setattr(importing, "read_health", lambda *_, **__: (b"", []))
    monkeypatch.setattr(importing, "login_environment", lambda environment: (dict(environment), []))

    def run(*args, paste=None, exit_code=0):
        words = ["--home", str(home), "import", *map(str, args)]
        result = CliRunner().invoke(narya, words, input=paste, catch_exceptions=False)
        assert exit_code is None or result.exit_code == exit_code, result.output
        return result.output

    return run
