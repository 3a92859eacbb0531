"""An agent keeps what it had: its names, its rules and its servers."""

import json
from pathlib import Path

import pytest

from narya.cli import importing
from narya.config.defaults import choose_scope
from narya.home import Home, last_used
from narya.importing.entry_parts import runs_through_narya
from tests.importing.conftest import load, save, servers_in, through_narya

URL = "http://127.0.0.1:9/mcp"
DB = {"command": "db"}
CLAUDE, CURSOR, GEMINI = ".claude.json", ".cursor/mcp.json", ".gemini/settings.json"
CODEX, OPENCODE = ".codex/config.toml", ".config/opencode/opencode.json"
PROXY = {"command": "npx", "args": ["mcp-remote", URL, "--header", "Authorization:${AUTH}"]}
IN_OPENCODE = {"mcp": {"db": {"type": "local", "command": ["db"]}}}
IN_OTHERS = {"mcpServers": {"db": DB}}
DENYING = '[[rule]]\nmcpName = "db"\ntoolName = "drop"\ndecision = "deny"\n'


def hook(event, matcher):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": "guard"}]}]}}


# The agent's file comes first in each.
NAMED_IN_SETTINGS = {
    "one agent's rule": {OPENCODE: IN_OPENCODE | {"agent": {"plan": {"permission": {"db_write": "deny"}}}}},
    "one agent's glob": {OPENCODE: IN_OPENCODE | {"agent": {"plan": {"tools": {"*_write": False}}}}},
    "a list of rules": {OPENCODE: IN_OPENCODE | {"permissions": [{"action": "db_write", "effect": "deny"}]}},
    "a respelt name": {OPENCODE: IN_OPENCODE | {"permission": {"db_gmail_send": "deny"}}},
    "off but for one": {
        OPENCODE: IN_OPENCODE | {"tools": {"db_*": False}, "agent": {"x": {"tools": {"db_*": True}}}}
    },
    "an ask": {OPENCODE: IN_OPENCODE | {"permission": {"db_write": "ask"}}},
    "a subagent": {
        OPENCODE: IN_OPENCODE,
        ".config/opencode/agent/a.md": "---\ntools:\n  db_write: false\n---",
    },
    "a timeout": {OPENCODE: {"mcp": {"db": {"type": "local", "command": ["db"], "timeout": 300_000}}}},
    "a hook": {GEMINI: IN_OTHERS | hook("BeforeTool", "mcp_db_write_file")},
    "a policy path": {GEMINI: IN_OTHERS | {"policyPaths": ["~/rules"]}, "rules/mine.toml": DENYING},
    "a confirmation": {GEMINI: IN_OTHERS | {"tools": {"confirmationRequired": ["write_file"]}}},
    "a system file": {GEMINI: IN_OTHERS, "../etc/settings.json": hook("BeforeTool", "mcp_db_.*")},
    "a hook on any server": {
        CLAUDE: IN_OTHERS,
        ".claude/settings.json": hook("PreToolUse", "mcp__.*__write"),
    },
    "an approval": {CLAUDE: IN_OTHERS, ".claude/settings.json": {"permissions": {"allow": ["mcp__db__get"]}}},
    "a folder": {CURSOR: {"mcpServers": {"db": DB | {"cwd": "tools"}}}},
}


@pytest.mark.parametrize("options", [[], ["--merge"]])
@pytest.mark.parametrize("files", NAMED_IN_SETTINGS.values(), ids=NAMED_IN_SETTINGS)
def test_a_server_that_the_settings_name_keeps_its_name_and_all_but_its_transport(
    files, options, run_import, home
):
    path, *_ = [save(*each) for each in files.items()]
    expected, transport = load(path), through_narya(home, "db")
    if "mcp" in expected:
        expected["mcp"]["db"]["command"] = [transport["command"], *transport["args"]]
    else:
        expected["mcpServers"]["db"] |= transport
    assert ("keeps its own entry" in run_import("--apply", *options)) == bool(options)
    assert load(path) == expected
    assert not servers_in(home)["db"].keys() & {"allow", "deny", "ask", "enabled"}


@pytest.mark.parametrize("case", ["a list of rules", "a policy path", "a confirmation"])
def test_rules_in_newer_places_are_imported_for_other_callers(case, run_import, home):
    for each in NAMED_IN_SETTINGS[case].items():
        save(*each)
    run_import()
    assert servers_in(home)["db"]["imported"] in (
        {"deny": ["write"]},
        {"deny": ["drop"]},
        {"ask": ["write_file"]},
    )


def test_merging_gives_each_agent_only_its_own_servers_and_nobody_elses_rules(run_import, home):
    files = {"command": "mcp-server-filesystem", "args": ["."], "excludeTools": ["write_file"]}
    save(CURSOR, {"mcpServers": {"db": DB, "time": {"command": "time"}}})
    save(GEMINI, {"mcpServers": {"db": DB | {"excludeTools": ["drop"]}, "files": files}})
    run_import("--merge", "--apply")
    assert load(CURSOR)["mcpServers"] == {
        "db": through_narya(home, "db"),
        "narya": through_narya(home, "--only", "time"),
    }
    assert load(GEMINI)["mcpServers"] == {"narya": through_narya(home, "--only", "db,files")}
    assert servers_in(home)["files"]["imported"] == {"deny": ["write_file"]}


def test_a_later_import_does_not_bind_a_merged_entry_by_another_agents_rule(run_import, home):
    save(CURSOR, IN_OTHERS)
    run_import("--merge", "--apply")
    save(GEMINI, {"mcpServers": {"db": DB | {"excludeTools": ["drop"]}}})
    run_import()
    run_import("--merge", "--apply")
    rules = {name: entry.get("imported") for name, entry in servers_in(home).items()}
    assert rules == {"db": None, "db-gemini-cli": {"deny": ["drop"]}}
    assert load(GEMINI)["mcpServers"] == {"narya": through_narya(home, "--only", "db-gemini-cli")}


def test_an_agents_command_is_not_tied_to_the_program_that_this_terminal_finds(run_import, home, monkeypatch):
    save("venv/db", "").chmod(0o755)
    monkeypatch.setattr(importing, "login_environment", lambda _: ({"PATH": "/bin"}, []))
    monkeypatch.setenv("PATH", str(Path.home() / "venv"))
    save(CURSOR, IN_OTHERS)
    run_import()
    run_import("-", paste='"pasted": {"command": "db", "args": ["-v"]}')
    assert [entry["command"] for entry in servers_in(home).values()] == ["db", str(Path.home() / "venv/db")]


def test_entries_that_were_handed_over_can_be_merged_later(run_import, home):
    before = save(
        CODEX, '[mcp_servers.a]\ncommand = "a"\n\n# Bee.\n[mcp_servers.b]\ncommand = "b"\n'
    ).read_text()
    run_import("--apply")
    run_import("--apply", "--merge")
    assert load(CODEX) == {"mcp_servers": {"narya": through_narya(home, "--only", "a,b")}}
    run_import("--undo")
    assert (Path.home() / CODEX).read_text() == before


@pytest.mark.parametrize(
    ("path", "entry", "reason"),
    [
        (CLAUDE, {"type": "http", "url": URL, "headersHelper": "sign"}, "nothing like its headersHelper"),
        (GEMINI, {"url": URL, "authProviderType": "google_credentials"}, "its authProviderType"),
        (CURSOR, DB | {"envFile": ".env"}, "its envFile"),
        (CURSOR, DB | {"args": ["${input:key}"]}, 'fill in the input "key"'),
        (CURSOR, DB | {"args": ["${workspaceFolder}"]}, "only the agent knows"),
        (CURSOR, {"url": URL, "headers": {"X-Root": "${workspaceFolder}"}}, "only the agent knows"),
        (CURSOR, PROXY | {"env": {"AUTH": "${input:key}"}}, 'fill in the input "key"'),
        (CURSOR, PROXY | {"env": {"AUTH": "${workspaceFolder}"}}, "only the agent knows"),
        (CURSOR, DB | {"env": {"PYTHONHOME": "/opt"}}, "PYTHONHOME in its env"),
        (CLAUDE, DB | {"args": ["${DB}"], "env": {"DB": "other"}}, "also sets it"),
    ],
)
def test_an_entry_that_would_not_work_is_left_alone_with_the_reason(path, entry, reason, run_import):
    before = save(path, {"mcpServers": {"db": entry}}).read_bytes()
    assert reason in run_import("--apply", exit_code=None)
    assert (Path.home() / path).read_bytes() == before


def test_an_entry_stays_until_narya_has_a_sign_in_of_its_own(run_import, monkeypatch):
    save(CURSOR, {"mcpServers": {"web": {"url": URL}}})
    health = {"name": "web", "status": "waiting-for-sign-in"}
    monkeypatch.setattr(importing, "read_health", lambda *_, **__: (b"", [health]))
    assert "narya login web" in run_import("--apply")
    assert load(CURSOR)["mcpServers"]["web"] == {"url": URL}
    health["status"] = "connected"
    run_import("--apply")
    assert runs_through_narya(load(CURSOR)["mcpServers"]["web"], "web")


@pytest.mark.parametrize(
    ("settings", "off", "handed_over"),
    [
        ({"deniedMcpServers": [{"serverUrl": "http://LOCALHOST:9"}]}, ["web"], ["db"]),
        ({"deniedMcpServers": [{"serverUrl": "http://localhost:9/other"}]}, [], ["db", "web"]),
        ({"deniedMcpServers": [{"serverCommand": ["db"]}]}, ["db"], ["web"]),
        ({"allowedMcpServers": [{"serverName": "db"}, {"serverCommand": ["other"]}]}, ["db", "web"], []),
        ({"allowedMcpServers": [{"serverName": "web"}, {"serverCommand": ["db"]}]}, [], []),
        ({"allowedMcpServers": [{"serverName": "db"}, {"serverUrl": "http://localhost:*"}]}, [], ["db"]),
    ],
)
def test_a_rule_by_command_or_url_still_decides(settings, off, handed_over, run_import, home):
    save(CLAUDE, {"mcpServers": {"db": DB, "web": {"type": "http", "url": "http://localhost:9/mcp"}}})
    save(".claude/settings.json", settings)
    run_import("--apply")
    assert [name for name, entry in servers_in(home).items() if entry.get("enabled") is False] == off
    entries = load(CLAUDE)["mcpServers"]
    assert [name for name in entries if runs_through_narya(entries[name], name)] == handed_over


def test_a_url_entry_loses_its_url_keys_and_passes_on_its_variables(run_import, home):
    keys = 'bearer_token_env_var = "TOKEN"\nscopes = []\nhttp_headers = { A = "b" }\nrequired = true\n'
    save(CODEX, f'[mcp_servers.web]\nurl = "{URL}"\n{keys}')
    save(GEMINI, {"mcpServers": {"api": {"type": "http", "url": URL, "headers": {"K": "$KEY"}}}})
    run_import("--apply")
    assert load(CODEX)["mcp_servers"]["web"] == through_narya(home, "web") | {
        "env_vars": ["TOKEN"],
        "required": True,
    }
    assert load(GEMINI)["mcpServers"]["api"] == through_narya(home, "api") | {
        "type": "stdio",
        "env": {"KEY": "$KEY"},
    }


def test_a_variable_that_mcp_remote_put_in_a_header_is_passed_on(run_import, home):
    save(CURSOR, {"mcpServers": {"web": PROXY | {"env": {"AUTH": "Bearer ${env:KEY}"}}}})
    run_import("--apply")
    assert servers_in(home)["web"]["headers"] == {"Authorization": "Bearer ${KEY}"}
    assert load(CURSOR)["mcpServers"]["web"]["env"] == {"AUTH": "Bearer ${env:KEY}", "KEY": "${env:KEY}"}
    run_import("--undo")
    assert load(CURSOR)["mcpServers"]["web"] == PROXY | {"env": {"AUTH": "Bearer ${env:KEY}"}}


def test_an_entry_that_another_file_completes_is_left_alone(run_import):
    before = save(CODEX, '[mcp_servers.db]\ncommand = "db"\n').read_text()
    save(Path.cwd() / CODEX, '[mcp_servers.db]\nargs = ["--dev"]\n')
    assert "joins it with its namesake" in run_import("--apply")
    assert (Path.home() / CODEX).read_text() == before


def test_home_is_named_only_where_the_agent_would_not_find_it(run_import):
    save(CURSOR, {"mcpServers": {"a": DB, "b": DB | {"env": {"XDG_CONFIG_HOME": "/srv"}}}})
    run_import("--apply", "--home", default := Path.home() / ".config/narya")
    args = [entry["args"] for entry in load(CURSOR)["mcpServers"].values()]
    assert args == [["mcp", "a"], ["mcp", "--home", str(default), "b"]]


def test_narya_waits_as_long_as_any_agent_and_no_short_timeout_binds_another(run_import, home, monkeypatch):
    (home / "config.toml").write_text("[host]\ncall_timeout = 100\n")
    save(GEMINI, {"mcpServers": {"db": DB | {"timeout": 5_000}}})
    run_import("--apply")
    assert not servers_in(home)["db"].keys() & {"call_timeout", "connect_timeout"}
    save(OPENCODE, {"mcp": {"db": {"type": "local", "command": ["db"], "timeout": 300_000}}})
    run_import("--apply")
    assert [servers_in(home)["db"][key] for key in ("call_timeout", "connect_timeout")] == [300, 300]
    monkeypatch.setenv("MCP_TOOL_TIMEOUT", "900000")
    save(CLAUDE, IN_OTHERS)
    run_import()
    assert servers_in(home)["db"]["call_timeout"] == 900


def test_a_server_keeps_the_shell_variables_that_are_its_own(run_import, home, monkeypatch):
    for name in ("GITHUB_TOKEN", "DB_URL", "UNRELATED"):
        monkeypatch.setenv(name, "x")
    hub = {"command": "npx", "args": ["@modelcontextprotocol/server-github", "${UNRELATED}"]}
    save(CLAUDE, {"mcpServers": {"hub": hub}})
    save(CODEX, '[mcp_servers.db]\ncommand = "db"\n')
    assert ".env" not in run_import()
    assert "GITHUB_TOKEN" in servers_in(home)["hub"]["inherit_env"]
    assert "UNRELATED" not in servers_in(home)["hub"]["inherit_env"]
    assert "inherit_env" not in servers_in(home)["db"]
    assert last_used.recall(Home(home), "hub") == str(Path.cwd())


@pytest.mark.parametrize(
    ("entry", "scope"),
    [
        ({"url": URL}, "host"),
        ({"url": URL, "headers": {"K": "${KEY}"}}, "directory"),
        ({"command": "npx", "args": ["-y", "@upstash/context7-mcp@1.0"], "env": {"K": "$${k}"}}, "host"),
        ({"command": "uvx", "args": ["mcp-server-time"], "inherit_env": ["A"]}, "directory"),
        ({"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": "memory.json"}}, "directory"),
        ({"command": ".venv/bin/mcp-server-time"}, "directory"),
        ({"command": "uv", "args": ["run", "mcp-server-time"]}, "directory"),
        ({"command": "docker", "args": ["run", "github-mcp-server"]}, "directory"),
        ({"command": "mcp-server-filesystem", "args": ["/srv"]}, "directory"),
        ({"command": "npx", "args": ["@playwright/mcp", "${A}"]}, "client"),
    ],
)
def test_only_a_server_that_takes_nothing_from_its_caller_is_shared_by_all(entry, scope):
    assert choose_scope(entry)[0] == scope


def test_a_config_with_imported_rules_at_the_top_of_its_entries_stays_as_it_is(run_import, home, scratch):
    project = save(scratch / "app/.mcp.json", {"mcpServers": {"notes": {"command": "notes"}}})
    folder = json.dumps(str(project.parent))
    earlier = '[servers.db]\ncommand = "db"\nscope = "directory"\ndeny = ["drop"]\n'
    earlier += (
        f'[servers.notes]\ncommand = "notes"\nscope = "directory"\ncwd = {folder}\nonly_in = [{folder}]\n'
    )
    (home / "config.toml").write_text(earlier)
    save(GEMINI, {"mcpServers": {"db": DB | {"excludeTools": ["drop"]}}})
    save(CURSOR, IN_OTHERS)
    assert "move that under [servers.db.imported]" in run_import("--apply")
    run_import("--apply", project)
    assert (home / "config.toml").read_text() == earlier
    assert load(CURSOR) == IN_OTHERS
    assert runs_through_narya(load(GEMINI)["mcpServers"]["db"], "db")
    assert runs_through_narya(load(project)["mcpServers"]["notes"], "notes")
