import json
import tomllib
from pathlib import Path

import pytest

from narya.importing.dialects import DIALECTS, locate
from narya.importing.handover import narya_entry
from tests.importing.conftest import save, servers_in

URL = "http://127.0.0.1:9/mcp"
REMOTE = {"url": URL, "scope": "host"}
LOCAL = {"command": "notes", "scope": "directory"}

# Each agent's own file, its other files, and the entry that they come to.
SAMPLES = {
    "Claude Desktop": (
        {
            "mcpServers": {
                "a": {
                    "command": "npx",
                    "args": ["-y", "mcp-remote@latest", URL, "--header", "Authorization:${AUTH}"],
                    "env": {"AUTH": "Bearer abc"},
                }
            }
        },
        {},
        REMOTE | {"headers": {"Authorization": "Bearer abc"}},
    ),
    "Claude Code": (
        {"mcpServers": {"a": {"command": "notes", "args": ["${DIR:-/srv}", "$HOME"], "timeout": 1500}}},
        {".claude/settings.json": {"permissions": {"deny": ["mcp__a__drop", "mcp__ab"], "ask": ["mcp__a"]}}},
        LOCAL | {"args": ["${DIR:-/srv}", "$HOME"], "call_timeout": 1.5, "deny": ["drop"], "ask": ["*"]},
    ),
    "Cursor": (
        {"mcpServers": {"a": {"url": URL, "auth": {"CLIENT_ID": "${env:ID}", "scopes": ["read"]}}}},
        {".cursor/cli-config.json": {"permissions": {"deny": ["Mcp(*:drop_*)", "Mcp(b:x)", "Shell(rm)"]}}},
        REMOTE | {"oauth": {"client_id": "${ID}", "scopes": ["read"]}, "deny": ["drop_*"]},
    ),
    "VS Code": (
        """{ // mine
          "inputs": [{"id": "api-key", "password": true}],
          "servers": {"a": {"command": "notes", "args": [8080, true,], "env": {"KEY": "${input:api-key}"},},},
        }""",
        {},
        LOCAL | {"args": ["8080", "true"], "env": {"KEY": "${A_INPUT_API_KEY}"}},
    ),
    "Windsurf": (
        {"mcpServers": {"a": {"serverUrl": URL, "headers": {"K": "${file:~/k}"}, "disabledTools": ["drop"]}}},
        {},
        REMOTE | {"headers": {"K": "${A_FILE_K}"}, "deny": ["drop"]},
    ),
    "Gemini CLI": (
        {
            "mcpServers": {
                "a": {"httpUrl": URL, "headers": {"K": "$KEY"}, "timeout": 60, "includeTools": ["x"]}
            },
            "tools": {"exclude": ["mcp_a_drop", "b__other"]},
        },
        {
            ".gemini/mcp-server-enablement.json": {"a": {"enabled": False}},
            ".gemini/policies/mine.toml": '[[rule]]\nmcpName = "a"\ntoolName = "x"\ndecision = "ask_user"',
        },
        REMOTE
        | {"headers": {"K": "${KEY}"}, "call_timeout": 0.06, "enabled": False}
        | {"allow": ["x"], "deny": ["drop"], "ask": ["x"]},
    ),
    "Codex": (
        """[mcp_servers.a]
        command = "notes"
        args = ["${literal}"]
        env_vars = ["NOTES_KEY"]
        startup_timeout_sec = 20
        disabled_tools = ["drop"]
        tools.save.approval_mode = "prompt"
        """,
        {},
        LOCAL
        | {"args": ["$${literal}"], "inherit_env": ["NOTES_KEY"], "connect_timeout": 20}
        | {"deny": ["drop"], "ask": ["save"]},
    ),
    "opencode": (
        {
            "mcp": {"a": {"type": "local", "command": ["notes", "-v"], "environment": {"K": "{env:KEY}"}}},
            "tools": {"a*": False},
            "permission": {"*": "ask", "a_get_*": "allow", "a_save": "ask", "bash": "deny"},
        },
        {},
        LOCAL | {"args": ["-v"], "env": {"K": "${KEY}"}, "allow": ["get_*", "save"], "ask": ["save"]},
    ),
    "Zed": (
        {
            "context_servers": {
                "a": {"command": {"path": "notes", "args": ["-v"], "env": None}, "timeout": 60},
                "extension": {"settings": {}},
            },
            "agent": {
                "tool_permissions": {"tools": {"mcp:a:save": {"default": "confirm"}}},
                "profiles": {"write": {"context_servers": {"a": {"tools": {"drop": False}}}}},
            },
        },
        {},
        LOCAL | {"args": ["-v"], "call_timeout": 60, "deny": ["drop"], "ask": ["save"]},
    ),
    "Cline": (
        {"mcpServers": {"a": {"transport": {"type": "sse", "url": URL}, "timeout": 60, "disabled": True}}},
        {},
        REMOTE | {"transport": "sse", "call_timeout": 60, "enabled": False},
    ),
}
each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.agent)


@each_dialect
def test_an_agents_server_comes_with_its_rules_and_a_second_run_changes_nothing(dialect, run_import, home):
    own, others, expected = SAMPLES[dialect.agent]
    files = [save(path, content) for path, content in {locate(dialect.files[0]): own, **others}.items()]
    saved = list(map(Path.read_bytes, files))
    assert "remove: a\n" in run_import()
    assert servers_in(home) == {"a": expected}
    config = (home / "config.toml").read_bytes()
    assert "Nothing to add" in run_import()
    assert (home / "config.toml").read_bytes() == config
    assert list(map(Path.read_bytes, files)) == saved


@each_dialect
def test_the_entry_that_an_agent_is_given_is_known_as_naryas_own(dialect, run_import, home):
    entry = narya_entry(dialect, ["/opt/my tools/narya", "mcp"])
    is_toml = dialect.files[0].endswith(".toml")
    whole = entry if is_toml else f'{{"{dialect.root}": {{{entry}}}}}'
    assert list((tomllib.loads if is_toml else json.loads)(whole)[dialect.root]) == ["narya"]
    save(locate(dialect.files[0]), whole)
    assert "it is Narya itself" in run_import()
    assert servers_in(home) == {}
