"""Editing an agent's file, and taking the edit back."""

import json
import shutil
import stat
import subprocess
import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from narya.config.text_edits import rewritten
from narya.home import Home
from narya.importing.entry_environment import entry_environment
from narya.importing.entry_parts import runs_through_narya
from narya.importing.write_file import AgentFile
from tests.importing.conftest import load, save, servers_in, through_narya

CURSOR, CODEX, GEMINI = ".cursor/mcp.json", ".codex/config.toml", ".gemini/settings.json"
DB = {"command": "db"}

# Each file, as it is before and after.
FILES = {
    CURSOR: (
        """// Mine.
{
\t"mcpServers": {
\t\t/* First. */
\t\t"a": {
\t\t\t"command": "notes", // Why.
\t\t\t"args": [
\t\t\t\t"-v", // Loud.
\t\t\t],
\t\t\t"env": { "K": "é" },
\t\t},
\t\t"b": {
\t\t\t"timeout": 5,
\t\t\t"url": "http://127.0.0.1:9/" // Remote.
\t\t},
\t\t"c": { "url": "http://127.0.0.1:9/c", "x": 1.50 }
\t}
}""",
        """// Mine.
{
\t"mcpServers": {
\t\t/* First. */
\t\t"a": {
\t\t\t"command": NARYA, // Why.
\t\t\t// Loud.
\t\t\t"args": [MCP, "a"],
\t\t\t"env": { "K": "é" },
\t\t},
\t\t"b": {
\t\t\t"timeout": 5,
\t\t\t// Remote.
\t\t\t"command": NARYA,
\t\t\t"args": [MCP, "b"]
\t\t},
\t\t"c": { "command": NARYA, "args": [MCP, "c"], "x": 1.50 }
\t}
}""",
    ),
    CODEX: (
        """model = 'm' # Mine.
[mcp_servers."a"]
  command = 'notes'  # Why.
  tool_timeout_sec = 1.50

[mcp_servers.b]
url = "http://127.0.0.1:9/"
[mcp_servers.b.http_headers]
A = "# b"
# About the rest.
[mcp_servers]
c.command = "c"
# Inline.
d = { command = "d", env = { K = "é" } }
""",
        """model = 'm' # Mine.
[mcp_servers."a"]
  command = NARYA  # Why.
  args = [MCP, "a"]
  tool_timeout_sec = 1.50

[mcp_servers.b]
command = NARYA
args = [MCP, "b"]
# About the rest.
[mcp_servers]
c.command = NARYA
c.args = [MCP, "c"]
# Inline.
d = { command = NARYA, args = [MCP, "d"], env = { K = "é" } }
""",
    ),
}


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
@pytest.mark.parametrize("name", FILES)
def test_only_the_transports_change_and_undo_gives_back_every_byte(name, newline, encoding, run_import, home):
    narya = through_narya(home)
    before, after = (
        text.replace("NARYA", json.dumps(narya["command"]))
        .replace("MCP", json.dumps(narya["args"])[1:-1])
        .replace("\n", newline)
        .encode(encoding)
        for text in FILES[name]
    )
    link, real = save(name, ""), save("dotfiles/real", "")
    real.write_bytes(before)
    real.chmod(0o640)
    link.unlink()
    link.symlink_to(real)
    for options in ([], ["--apply", "--dry-run"], ["--merge"]):
        run_import(*options)
        assert real.read_bytes() == before
    run_import("--apply")
    assert real.read_bytes().decode() == after.decode()
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), list(real.parent.iterdir())) == (
        True,
        0o640,
        [real],
    )
    assert stat.S_IMODE((home / "handover.json").stat().st_mode) == 0o600
    run_import("--undo", "--dry-run")
    real.write_bytes(real.read_bytes().replace(b"Mine", b"Edited").replace("é".encode(), b"new"))
    run_import("--undo")
    assert real.read_bytes() == before.replace(b"Mine", b"Edited").replace("é".encode(), b"new")
    assert "Nothing to undo" in run_import("--undo")


def test_undo_keeps_later_edits_after_the_agent_has_rewritten_its_file(run_import):
    web = {"url": "http://127.0.0.1:9/", "headers": {"K": "$KEY"}}
    names = ("edited", "renamed", "replaced", "deleted")
    save(GEMINI, {"mcpServers": {name: {"command": name} for name in names} | {"web": web}})
    run_import("--apply")
    now = load(GEMINI)["mcpServers"]
    later = {"edited": now["edited"] | {"env": {"A": "b"}}, "moved": now["renamed"], "replaced": DB}
    save(GEMINI, json.dumps({"theme": 1, "mcpServers": later | {"web": now["web"]}}, indent=4))
    run_import("--undo")
    restored = {"edited": {"command": "edited", "env": {"A": "b"}}, "moved": {"command": "renamed"}}
    assert load(GEMINI) == {"theme": 1, "mcpServers": restored | {"replaced": DB, "web": web}}


@pytest.mark.parametrize(
    ("name", "root", "dump"), [(CURSOR, "mcpServers", json.dumps), (CODEX, "mcp_servers", tomlkit.dumps)]
)
def test_undoing_a_merge_keeps_what_the_user_added_to_the_merged_entry(name, root, dump, run_import, home):
    servers = {"a": DB | {"env": {"A": "b"}}, "b": {"command": "b"}}
    save(name, dump({root: servers}))
    run_import("--apply", "--merge")
    save(name, dump({root: {"narya": through_narya(home, "--only", "a,mine,b")}}))
    run_import("--undo")
    assert load(name)[root] == servers | {"narya": through_narya(home, "--only", "mine")}


def test_a_file_that_two_agents_share_is_edited_once_and_as_both_allow(run_import, home):
    path = save(CURSOR, {"mcpServers": {"db": DB, "blocked": {"command": "blocked"}}})
    (path.parents[1] / ".claude.json").symlink_to(path)
    save(".claude/settings.json", {"deniedMcpServers": [{"serverCommand": ["blocked"]}]})
    for _ in range(2):
        run_import("--apply")
        assert load(path)["mcpServers"] == {
            "db": through_narya(home, "db"),
            "blocked": {"command": "blocked"},
        }


def test_a_file_under_version_control_is_edited_only_when_it_is_named(run_import):
    tracked, untracked = (save(name, {"mcpServers": {"db": DB}}) for name in (CURSOR, GEMINI))
    for words in (["init", "-q"], ["add", CURSOR]):
        subprocess.run(["git", *words], cwd=tracked.parents[1], check=True)
    assert "under version control" in run_import("--apply")
    assert load(tracked)["mcpServers"]["db"] == DB
    run_import("--apply", tracked)
    run_import("--undo", untracked)
    assert runs_through_narya(load(tracked)["mcpServers"]["db"], "db")
    assert load(untracked)["mcpServers"]["db"] == DB


@pytest.mark.parametrize("has_saved", [False, True])
def test_a_crash_around_the_edit_loses_nothing(has_saved, run_import, monkeypatch):
    path, real_save = save(CURSOR, {"mcpServers": {"db": DB}}), AgentFile.save
    before = path.read_bytes()

    def crash(file, text):
        if has_saved:
            real_save(file, text)
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):  # noqa: PT012
        patch.setattr(AgentFile, "save", crash)
        run_import("--apply")
    run_import("--undo")
    assert path.read_bytes() == before


def test_a_save_by_the_agent_in_the_meantime_is_not_overwritten(run_import, monkeypatch):
    path = save(CURSOR, {"mcpServers": {"db": DB}})
    monkeypatch.setattr("narya.importing.write_handover.write_record", lambda *_: path.write_text("{}"))
    assert "has just saved it" in run_import("--apply", exit_code=1)
    assert path.read_text() == "{}"


def test_a_server_that_an_agent_still_gets_through_narya_comes_back_after_its_removal(run_import, home):
    save(CURSOR, {"mcpServers": {"db": DB}})
    run_import("--apply")
    (home / "config.toml").unlink()
    run_import()
    assert servers_in(home) == {"db": DB | {"scope": "directory"}}


def test_each_caller_gets_the_env_that_its_own_entry_has_now(run_import, home):
    def environment(**variables):
        return entry_environment(Home(home), "db", {"PATH": "/bin", **variables})

    entry = DB | {"env": {"A": "1", "B": "2"}}
    save(CURSOR, {"mcpServers": {"db": entry}})
    save(CODEX, tomlkit.dumps({"mcp_servers": {"db": entry}}))
    assert environment(A="1", B="2") == {}
    run_import("--apply")
    save(
        CURSOR,
        "// Mine.\n" + json.dumps({"mcpServers": {"db": through_narya(home, "db") | {"env": {"A": "x"}}}}),
    )
    later = {"env": {"A": "1", "B": "2", "C": "3"}, "env_vars": ["D", "UNSET"]}
    save(CODEX, tomlkit.dumps({"mcp_servers": {"db": through_narya(home, "db") | later}}))
    assert environment(A="x", B="2", C="3") == {"A": "x", "B": None}
    assert environment(A="1", B="2", C="3", D="4") == {"A": "1", "B": "2", "C": "3", "D": "4"}
    assert environment() == {}
    save(CODEX, "[broken")
    assert environment(A="x") == {"A": "x", "B": None}
    (home / "handover.json").write_text("[1]")
    assert environment(A="x") == {}
    assert "is damaged" in run_import("--undo", exit_code=1)


def test_a_projects_env_counts_only_inside_that_project(run_import, home, scratch, monkeypatch):
    path = save(scratch / "app/.mcp.json", {"mcpServers": {"db": DB | {"env": {"A": "${B}"}}}})
    run_import("--apply", path)
    assert entry_environment(Home(home), "db", {"A": "1"}) == {}
    monkeypatch.chdir(path.parent)
    assert entry_environment(Home(home), "db", {"A": "1"}) == {"A": "1"}


@pytest.mark.parametrize(
    ("make", "place"), [(shutil.copytree, "dev"), (shutil.copytree, "app/.trees/dev"), (shutil.move, "dev")]
)
def test_a_copied_or_moved_project_gets_its_own_env(make, place, run_import, home, scratch, monkeypatch):
    path = save(scratch / "app" / CURSOR, {"mcpServers": {"db": DB | {"env": {"URL": "prod", "A": "1"}}}})
    run_import("--apply", path)
    copy = scratch / place
    make(scratch / "app", copy)
    save(copy / CURSOR, {"mcpServers": {"db": through_narya(home, "db") | {"env": {"URL": "dev", "B": "2"}}}})
    monkeypatch.chdir(save(copy / "src/file", "").parent)
    caller = {"URL": "dev", "A": "1", "B": "2"}
    assert entry_environment(Home(home), "db", caller) == {"URL": "dev", "A": None, "B": "2"}
    assert "it already runs Narya" in run_import("--apply", copy / CURSOR)


def test_no_handover_ties_a_projects_copies_to_its_folder(run_import, home, scratch):
    tied = {"a": {"args": ["${workspaceFolder}/db"]}, "b": {"cwd": "b"}, "c": {"cwd": "${workspaceFolder}/c"}}
    free = {"d": {"cwd": "${workspaceFolder}"}, "e": {"env": {"A": "${workspaceFolder}"}}}
    path = save(
        scratch / "app" / CURSOR, {"mcpServers": {name: DB | more for name, more in (tied | free).items()}}
    )
    assert run_import("--apply", path).count("only the agent knows") == len(tied)
    assert [name for name, entry in load(path)["mcpServers"].items() if entry["command"] != "db"] == [*free]
    assert "cwd" not in servers_in(home)["d"]


def test_undo_keeps_the_record_of_a_file_that_is_gone(run_import):
    path = save(CURSOR, {"mcpServers": {"db": DB}})
    run_import("--apply")
    moved = path.rename(path.with_name("moved"))
    assert "handover.json keeps its entries" in run_import("--undo", exit_code=1)
    moved.rename(path)
    run_import("--undo")
    assert load(path) == {"mcpServers": {"db": DB}}


@pytest.mark.parametrize("options", [[], ["--merge"]])
def test_undo_warns_of_a_transport_that_was_edited_in_the_config(options, run_import, home):
    path, config = save(CURSOR, {"mcpServers": {"db": DB | {"args": ["rw"]}}}), home / "config.toml"
    run_import("--apply", *options)
    assert "later edits" not in run_import("--undo", "--dry-run")
    config.write_text(config.read_text().replace('"rw"', '"ro"'))
    run_import("--apply", *options)
    assert "lacks your later edits to args" in run_import("--undo", "--dry-run")
    config.write_text("[broken")
    run_import("--undo")
    assert load(path)["mcpServers"]["db"]["args"] == ["rw"]


keys = st.sampled_from(["a", "b", "c d", 'é"'])
leaves = st.integers() | st.booleans() | st.text("ab\"'#/\\{,]\n") | st.lists(st.text("a]#"), max_size=2)
entries = st.dictionaries(keys, leaves | st.dictionaries(keys, leaves, min_size=1), min_size=1)


@given(entries, entries, st.sampled_from([None, 0, 2]))
def test_any_json_entry_can_become_any_other(old, new, indent):
    old, new = ({"x": entry, "y": 1} for entry in (old, new))
    assert json.loads(rewritten(json.dumps(old, indent=indent), False, old, new)) == new


@given(entries, st.dictionaries(st.sampled_from(["a", "e", "f"]), leaves), st.sets(keys))
def test_any_key_of_a_toml_entry_can_be_set_or_deleted(old, added, deleted):
    old = {"command": "x", **old}
    added = {key: value for key, value in added.items() if not isinstance(old.get(key), dict)}
    new = {key: value for key, value in old.items() if key not in deleted} | added
    assert tomllib.loads(rewritten(tomlkit.dumps({"x": old}), True, {"x": old}, {"x": new})) == {"x": new}
