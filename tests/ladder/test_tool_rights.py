import pytest

from narya.ladder.tool_names import ToolReader
from narya.ladder.tool_rights import BUILT_IN, ToolRights

ALL = {*BUILT_IN, "git__log", "git__push", "db__query"}


def rights(**fields):
    return ToolReader(fields).rights


def allowed(tools):
    return set(filter(tools.allows, ALL))


@pytest.mark.parametrize(
    "tools",
    [
        ["Read", "Grep", "Glob"],
        "Read, Grep, WebFetch",
        "read search",
        '["Read", "Grep"]  # not Bash',
        "- Read\n- Grep",
        ["read/readFile", "search/codebase", "web/fetch"],
        {"*": False, "read": True, "grep": "true"},
        "{'*': false, read: true, grep: true}",
    ],
)
def test_a_list_of_tools_is_read_in_any_form(tools):
    assert rights(tools=tools) == rights(tools="read, search")
    assert allowed(rights(tools=tools)) == {"read", "search"}


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"tools": value}
            for value in ["Nope, Other", [], "", None, 3, True, [{"Bash": 1}], "bash: false ("]
        ),
        *(
            {"tools": value}
            for value in ["Edit(docs/**)", "Edit (docs/**)", "Bash(git:*", "Bash()", "Skill(a)"]
        ),
        {"disallowedTools": {"a": 1}},
        {"permission": ""},
        {"permission": "deny"},
    ],
    ids=str,
)
def test_what_is_not_understood_allows_nothing(fields):
    assert allowed(rights(**fields)) == set()


@pytest.mark.parametrize(
    ("fields", "denied"),
    [
        ({}, set()),
        ({"tools": "*", "allowed-tools": "Read", "disallowedTools": "WebFetch"}, set()),
        ({"disallowedTools": "Edit(docs/**), Write"}, {"edit", "write"}),
        ({"disallowed-tools": ["Bash"]}, {"bash", "monitor"}),
        ({"disallowedTools": "mcp__git"}, {"git__log", "git__push"}),
        ({"disallowedTools": "mcp__*"}, {"git__log", "git__push", "db__query"}),
        ({"tools": {"write": False, "read": True, "git_*": False}}, {"write", "git__log", "git__push"}),
        ({"tools": {"git_push": "false"}}, {"git__push"}),
        ({"permission": {"edit": "deny", "bash": "ask", "webfetch": "deny"}}, {"edit", "write"}),
        ({"permission": {"read": {"*": "allow", "*.env": "deny"}}}, {"read"}),
    ],
)
def test_denials_narrow(fields, denied):
    assert ALL - allowed(rights(**fields)) == denied


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": "Bash(git:*), Bash(ls *)", "disallowedTools": "Bash(git push:*)"},
        {"tools": "Bash(git:*, ls:*)", "disallowedTools": ["Bash(git push *)"]},
        {"permission": {"bash": {"*": "deny", "git *": "allow", "ls *": "allow", "git push *": "deny"}}},
    ],
)
def test_every_part_of_a_command_must_be_allowed(fields):
    good = ["git status", "git log && ls -l"]
    bad = [
        "rm a",
        "git log; rm a",
        "git log $(rm a)",
        "git push",
        "git -C a push",
        "git $x",
        "ls > a",
        "ls '",
    ]
    assert list(filter(rights(**fields).allows_command, good + bad)) == good


@pytest.mark.parametrize("key", ["tools", "disallowedTools", "permission"])
def test_too_many_names_allow_nothing(key):
    names = ["read", *(f"s__t{number}" for number in range(500))]
    assert allowed(rights(**{key: dict.fromkeys(names, "allow") if key == "permission" else names})) == set()


def test_agents_can_be_named():
    tools = rights(tools="Agent(Explore, a:b), Task(general-purpose)", disallowedTools="Task(a:b)")
    assert list(filter(tools.allows_agent, ["explore", "a:b", "code", "other"])) == ["explore", "code"]
    assert not rights(tools="Read").allows_agent("explore")


@pytest.mark.parametrize(
    "tools", ["mcp__git__log", "mcp__git", "mcp__git__*", "git__log", "git/log", "git/*"]
)
def test_only_a_server_with_an_allowed_tool_is_of_use(tools):
    assert rights(tools=tools).allows("git__log")
    assert list(filter(rights(tools=tools).may_use_server, ["git", "db", "gi"])) == ["git"]
    assert not rights(tools=tools, disallowedTools="mcp__git").may_use_server("git")


def test_an_intersection_has_only_what_both_have():
    parent, child = rights(tools="Read, Bash(git:*)"), rights(tools="Edit, Bash(git log:*), Bash(ls)")
    both = parent & child
    assert allowed(both) == {"bash"}
    assert list(filter(both.allows_command, ["git log", "git diff", "ls"])) == ["git log"]
    assert {both, child & parent, both & ToolRights(), both & parent} == {both}
