import json
from pathlib import Path

import pytest

from narya.importing.dialects import DIALECTS, locate
from narya.importing.entry_parts import runs_through_narya
from tests.importing.conftest import load, save, servers_in

URL = "http://127.0.0.1:9/mcp"
REMOTE = {"url": URL, "scope": "host"}
LOCAL = {"command": "notes", "scope": "directory"}
PER_CALLER = {"scope": "directory"}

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
        {"mcpServers": {"a": {"command": "notes", "args": ["${DIR:-/srv}", "$HOME"], "timeout": 1_500_000}}},
        {".claude/settings.json": {"permissions": {"deny": ["mcp__a__drop", "mcp__ab"], "ask": ["mcp__a"]}}},
        LOCAL
        | {
            "args": ["${DIR:-/srv}", "$HOME"],
            "call_timeout": 1500,
            "imported": {"deny": ["drop"], "ask": ["*"]},
        },
    ),
    "Cursor": (
        {"mcpServers": {"a": {"url": URL, "auth": {"CLIENT_ID": "${env:ID}", "scopes": ["read"]}}}},
        {".cursor/cli-config.json": {"permissions": {"deny": ["Mcp(*:drop_*)", "Mcp(b:x)", "Shell(rm)"]}}},
        REMOTE
        | {"oauth": {"client_id": "${ID}", "scopes": ["read"]}, "imported": {"deny": ["drop_*"]}}
        | PER_CALLER,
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
        REMOTE | {"headers": {"K": "${A_FILE_K}"}, "imported": {"deny": ["drop"]}} | PER_CALLER,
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
        | {"headers": {"K": "${KEY}"}, "enabled": False}
        | PER_CALLER
        | {"imported": {"allow": ["x"], "deny": ["drop"], "ask": ["x"]}},
    ),
    "Codex": (
        """[mcp_servers.a]
        command = "notes"
        args = ["${literal}"]
        env_vars = ["NOTES_KEY"]
        startup_timeout_sec = 200
        disabled_tools = ["drop"]
        tools.save.approval_mode = "prompt"
        """,
        {},
        LOCAL
        | {"args": ["$${literal}"], "inherit_env": ["NOTES_KEY"], "connect_timeout": 200}
        | {"imported": {"deny": ["drop"], "ask": ["save"]}},
    ),
    "opencode": (
        {
            "mcp": {"a": {"type": "local", "command": ["notes", "-v"], "environment": {"K": "{env:KEY}"}}},
            "tools": {"a*": False},
            "permission": {"*": "ask", "a_get_*": "allow", "a_save": "ask", "bash": "deny"},
        },
        {},
        LOCAL
        | {"args": ["-v"], "env": {"K": "${KEY}"}, "imported": {"allow": ["get_*", "save"], "ask": ["save"]}},
    ),
    "Zed": (
        {
            "context_servers": {
                "a": {"command": {"path": "notes", "args": ["-v"], "env": None}, "timeout": 900},
                "extension": {"settings": {}},
            },
            "agent": {
                "tool_permissions": {"tools": {"mcp:a:save": {"default": "confirm"}}},
                "profiles": {"write": {"context_servers": {"a": {"tools": {"drop": False}}}}},
            },
        },
        {},
        LOCAL | {"args": ["-v"], "call_timeout": 900, "imported": {"deny": ["drop"], "ask": ["save"]}},
    ),
    "Cline": (
        {"mcpServers": {"a": {"transport": {"type": "sse", "url": URL}, "timeout": 900, "disabled": True}}},
        {},
        REMOTE | {"transport": "sse", "call_timeout": 900, "enabled": False},
    ),
}
each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.agent)


@each_dialect
def test_an_agents_server_comes_with_its_rules_and_a_second_run_changes_nothing(dialect, run_import, home):
    own, others, expected = SAMPLES[dialect.agent]
    files = [save(path, content) for path, content in {locate(dialect.files[0]): own, **others}.items()]
    saved = list(map(Path.read_bytes, files))
    run_import()
    assert servers_in(home) == {"a": expected}
    config = (home / "config.toml").read_bytes()
    assert "Nothing to add" in run_import()
    assert (home / "config.toml").read_bytes() == config
    assert list(map(Path.read_bytes, files)) == saved


@each_dialect
@pytest.mark.parametrize("options", [[], ["--merge"]])
def test_an_agents_file_is_edited_once_and_comes_back_as_it_was(dialect, options, run_import, home):
    own, others, expected = SAMPLES[dialect.agent]
    path, *_ = [save(path, content) for path, content in {locate(dialect.files[0]): own, **others}.items()]
    (home / ".env").write_text("A_FILE_K=k\n")
    before = path.read_bytes()
    run_import("--apply", *options)
    if expected.get("enabled") is False:
        assert path.read_bytes() == before
    elif options and dialect.agent == "Claude Desktop":
        assert list(load(path)[dialect.root]) == ["narya"]
    else:
        assert runs_through_narya(load(path)[dialect.root]["a"], "a")
    written = path.read_bytes(), servers_in(home)
    assert "Edited" not in run_import("--apply", *options)
    assert (path.read_bytes(), servers_in(home)) == written
    run_import("--undo")
    assert path.read_bytes() == before


@pytest.mark.parametrize("agent", ["Windsurf", "Cline"])
def test_an_agents_old_file_counts_only_while_it_has_no_new_one(agent, run_import, home):
    new, old = next(map(locate, each.files) for each in DIALECTS if each.agent == agent)
    save(old, {"mcpServers": {"deleted": {"command": "deleted"}}})
    assert "deleted" in run_import("--dry-run")
    save(new, {"mcpServers": {"kept": {"command": "kept"}}})
    run_import()
    assert list(servers_in(home)) == ["kept"]
    assert new.parts[-2:] == ("devin", "mcp_config.json") or ".cline" in new.parts


def test_opencodes_newer_form_is_read_with_its_rules_and_timeouts(run_import, home):
    entry = {"type": "local", "command": ["notes"], "timeout": {"startup": 200_000}}
    rules = [{"action": "a_drop", "resource": "*", "effect": "deny"}]
    mcp = {"timeout": {"request": 900_000}, "servers": {"a": entry}}
    path = save(".config/opencode/opencode.json", {"mcp": mcp, "permissions": rules})
    run_import("--apply")
    timeouts = {"connect_timeout": 200, "call_timeout": 900}
    assert servers_in(home) == {"a": LOCAL | timeouts | {"imported": {"deny": ["drop"]}}}
    assert runs_through_narya(load(path)["mcp"]["servers"]["a"], "a")


def test_a_projects_file_needs_no_wrapper(run_import, home, scratch):
    path = save(scratch / "app/.mcp.json", {"$schema": "x", "a": {"command": "notes"}})
    run_import("--apply", path)
    assert servers_in(home) == {"a": LOCAL | {"imported": {"only_in": [str(path.parent)]}}}
    assert runs_through_narya(load(path)["a"], "a")


@pytest.mark.parametrize(
    ("tools", "imported"),
    [
        ([{"name": "get", "description": "Gets."}], None),
        ([{"name": "get"}, {"name": "drop", "enabled": False}], {"deny": ["drop"]}),
        ({"get": {"description": "Gets."}, "drop": False}, {"deny": ["drop"]}),
        ({"include": ["get"]}, {"allow": ["get"]}),
        (["get"], {"allow": ["get"]}),
    ],
)
def test_an_entrys_tools_may_be_objects(tools, imported, run_import, home):
    run_import("-", paste=json.dumps({"a": {"command": "notes", "tools": tools}}))
    assert servers_in(home)["a"].get("imported") == imported
