import os
from pathlib import Path

from narya._util.masking import Secrets
from narya.config.loading import load_config
from narya.home import Home
from narya.tools.caller import Caller, CallerContext
from tests.importing.conftest import load, save, servers_in, through_narya

URL = "http://127.0.0.1:9/mcp"
NOTES = {"command": "notes"}
CURSOR, GEMINI = ".cursor/mcp.json", ".gemini/settings.json"


def offered_in(home, directory):
    servers = load_config(Home(home), os.environ, Secrets()).servers.values()
    agent = Caller("agent", is_agent=True, context=CallerContext(directory=directory and str(directory)))
    return [server for server in servers if agent.may_use(server)]


def test_identical_servers_merge_under_the_stricter_rules(run_import, home):
    save(CURSOR, {"mcpServers": {"notes": NOTES | {"includeTools": ["get_*", "save"]}}})
    save(
        GEMINI, {"mcpServers": {"memo": NOTES | {"includeTools": ["get_one", "drop"], "excludeTools": ["x"]}}}
    )
    assert "the stricter ones hold" in run_import()
    imported = {"allow": ["get_one"], "deny": ["x"]}
    assert servers_in(home) == {"notes": NOTES | {"scope": "directory", "imported": imported}}
    assert "\n[servers.notes.imported]\n" in (home / "config.toml").read_text()


def test_an_agent_keeps_a_server_that_another_has_switched_off(run_import, home):
    save(CURSOR, {"mcpServers": {"notes": NOTES}})
    save(GEMINI, {"mcpServers": {"notes": NOTES}, "mcp": {"excluded": ["notes"]}})
    assert "the agent has it switched off" in run_import("--apply")
    assert "enabled" not in servers_in(home)["notes"]
    assert load(CURSOR)["mcpServers"] == {"notes": through_narya(home, "notes")}
    assert load(GEMINI)["mcpServers"] == {"notes": NOTES}


def test_a_declared_server_gains_rules_and_a_different_one_gets_another_name(run_import, home):
    mine = '# mine\n[servers.notes]\ncommand = "notes" # why\n\n[servers.db]\ncommand = "old"\n'
    (home / "config.toml").write_text(mine)
    save(GEMINI, {"mcpServers": {"notes": NOTES | {"excludeTools": ["drop"]}, "db": {"command": "new"}}})
    run_import()
    assert servers_in(home) == {
        "notes": NOTES | {"imported": {"deny": ["drop"]}},
        "db": {"command": "old"},
        "db-gemini-cli": {"command": "new", "scope": "directory"},
    }
    assert (home / "config.toml").read_text().startswith('# mine\n[servers.notes]\ncommand = "notes" # why\n')


def test_one_server_in_several_projects_is_right_for_each(run_import, home, scratch):
    projects = [scratch / name for name in ("one", "deux é", "three")]
    for project in projects:
        project.mkdir()
    servers = {"mcpServers": {"notes": NOTES, "web": {"url": URL}}}
    save(".claude.json", {"projects": {str(each): servers for each in [*projects, scratch / "gone"]}})
    save(projects[2] / ".claude/settings.local.json", {"permissions": {"deny": ["mcp__web__drop"]}})
    assert "folder does not exist" in run_import()
    for project in projects:
        notes, web = offered_in(home, project)
        assert (notes.target.cwd, web.imported.deny) == (None, ("drop",) if project == projects[2] else ())
    assert (len(servers_in(home)), offered_in(home, scratch)) == (3, [])
    assert "Nothing to add" in run_import()


def test_other_callers_get_no_server_in_a_project_that_restricts_or_replaces_it(run_import, home, scratch):
    off, strict, own, inner = (scratch / name for name in ("off", "strict", "own", "off/inner"))
    inner.mkdir(parents=True)
    own.mkdir()
    save(strict / ".claude/settings.json", {"permissions": {"deny": ["mcp__notes__drop"]}})
    projects = {off: {"disabledMcpServers": ["notes"]}, strict: {}, inner: {}}
    projects[own] = {"mcpServers": {"notes": {"command": "other"}}}
    save(
        ".claude.json", {"mcpServers": {"notes": NOTES}, "projects": {str(k): v for k, v in projects.items()}}
    )
    run_import()
    folders = (off, strict, own, inner, scratch, None)
    offered = [[server.target.command for server in offered_in(home, folder)] for folder in folders]
    assert offered == [[], [], ["other"], [], ["notes"], []]
    assert "Nothing to add" in run_import()


def test_a_projects_file_is_read_only_when_it_is_named(run_import, home, scratch, monkeypatch):
    entry = NOTES | {"args": ["${workspaceFolder}/db", "${userHome}"], "cwd": "tools"}
    project = save(scratch / "app/.vscode/mcp.json", {"servers": {"notes": entry}}).parents[1]
    monkeypatch.chdir(project)
    assert "Found no servers" in run_import()
    run_import(".vscode/mcp.json")
    place = {"cwd": f"{project}/tools", "imported": {"only_in": [str(project)]}, "scope": "directory"}
    assert servers_in(home) == {"notes": NOTES | place | {"args": [f"{project}/db", str(Path.home())]}}


def test_a_server_stays_with_its_agent_if_importing_it_would_lift_a_restriction(run_import, home):
    (home / "config.toml").write_text('[servers.notes]\ncommand = "notes"\ndenny = ["drop"]\n')
    servers = {
        "notes": NOTES,
        "boxed": {"command": "boxed", "sandboxEnabled": True},
        "odd": {"command": "odd", "disabledTools": {"drop": True}},
    }
    save(CURSOR, {"mcpServers": servers})
    assert "Would edit" not in run_import(exit_code=1)
    assert list(servers_in(home)) == ["notes"]


def test_a_secret_that_was_moved_to_a_variable_is_not_written_again(run_import, home):
    mine = '[servers.mine]\ncommand = "notes"\nenv = { KEY = "${API_KEY}" }\ndeny = ["drop"]\n'
    (home / "config.toml").write_text(mine)
    (home / ".env").write_text("API_KEY=hunter2\n")
    save(CURSOR, {"mcpServers": {"notes": NOTES | {"env": {"KEY": "hunter2"}}}})
    assert "1 server is declared already" in run_import()
    assert (home / "config.toml").read_text() == mine


def test_edited_entries_stand_though_namesakes_found_together_are_both_imported(run_import, home):
    one, two = ({"command": "npx", "args": ["-y", "notes@1", folder]} for folder in ("/one", "/two"))
    save(CURSOR, {"mcpServers": {"notes": one, "twin": one}})
    save(GEMINI, {"mcpServers": {"notes": two}})
    run_import()
    assert list(servers_in(home)) == ["notes", "notes-gemini-cli"]
    assert "Not imported" not in run_import()

    config = home / "config.toml"
    edited = config.read_text().replace("notes@1", "notes@2") + "enabled = false\n"
    config.write_text(edited)
    assert run_import().count("which differs in args") == 3
    assert config.read_text() == edited


def test_a_namesake_for_another_project_or_package_is_still_imported(run_import, home, scratch):
    for project in ("one", "two"):
        entry = NOTES | {"args": [project]}
        run_import(save(scratch / project / ".mcp.json", {"mcpServers": {"notes": entry}}))
    for package in ("first", "second"):
        run_import("-", paste=f'"db": {{"command": "npx", "args": ["-y", "{package}"]}}')
    assert list(servers_in(home)) == ["notes", "notes-two", "db", "db-2"]


def test_a_users_server_gets_a_suffix_if_a_projects_took_its_name_first(run_import, home, scratch):
    run_import(save(scratch / "app" / CURSOR, {"mcpServers": {"notes": NOTES | {"args": ["dev"]}}}))
    save(CURSOR, {"mcpServers": {"notes": NOTES | {"args": ["prod"]}}})
    run_import()
    assert "Nothing to add" in run_import()
    arguments = {name: entry["args"] for name, entry in servers_in(home).items()}
    assert arguments == {"notes": ["dev"], "notes-cursor": ["prod"]}


def test_rules_hold_from_an_agents_other_file(run_import, home):
    save(".config/opencode/opencode.json", {"mcp": {"notes": {"command": ["notes"]}}})
    save(".config/opencode/opencode.jsonc", {"permission": {"notes_drop": "deny"}})
    run_import()
    assert servers_in(home)["notes"]["imported"]["deny"] == ["drop"]


def test_a_project_named_through_a_link_keeps_its_switches(run_import, home, scratch):
    project = save(scratch / "app/.mcp.json", {"mcpServers": {"notes": NOTES}}).parent
    (scratch / "link").symlink_to(project)
    save(".claude.json", {"projects": {str(project): {"disabledMcpjsonServers": ["notes"]}}})
    run_import(scratch / "link/.mcp.json")
    assert servers_in(home)["notes"]["enabled"] is False


def test_a_projects_entry_with_only_rules_is_reported_as_that(run_import, scratch):
    path = save(scratch / "app/.codex/config.toml", '[mcp_servers.notes]\ndisabled_tools = ["drop"]\n')
    assert "its rules were not carried over" in run_import(path, exit_code=1)
