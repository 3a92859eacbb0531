"""Matchers, answers and the names that hooks see."""

import json

import pytest

from narya.packages.hooks.answers import read_answer
from narya.packages.hooks.matching import matches
from narya.packages.hooks.running import Finished
from narya.packages.hooks.translation import built_in_tool


@pytest.mark.parametrize(
    ("matcher", "name", "expected"),
    [
        ("", "Bash", True),
        ("*", "Bash", True),
        ("Edit|Write", "Write", True),
        ("Edit, Write", "Write", True),
        ("Edit", "NotebookEdit", False),
        ("mcp__.*__delete", "mcp__files__delete_all", True),
        ("^Read$", "Bash", False),
        ("(a+)+$", "a" * 100 + "!", False),
        ("^(?!Read)", "Read", True),
    ],
)
def test_matchers(matcher, name, expected):
    assert matches(matcher, [name]) is expected


def specific(**fields):
    return json.dumps({"hookSpecificOutput": fields})


@pytest.mark.parametrize(
    ("status", "output", "outcome"),
    [
        (0, "", "passed"),
        (0, "Looks fine.", "passed"),
        (0, specific(permissionDecision="allow"), "passed"),
        (0, specific(permissionDecision="ask"), "asked"),
        (0, specific(permissionDecision="deny", updatedInput=1), "blocked"),
        (0, '{"decision": "block", "reason": [], "hookSpecificOutput": 1}', "blocked"),
        (0, '{"continue": false}', "stopped"),
        (2, specific(permissionDecision="allow"), "blocked"),
        (0, specific(permissionDecision=["deny"]), "failed"),
        (0, specific(updatedInput="ls"), "failed"),
        (0, '{"decision": "blo', "failed"),
        pytest.param(0, '{"a":' * 100_000 + "1" + "}" * 100_000, "failed", id="deep"),
        (1, "", "failed"),
        ("timed-out", "{}", "timed-out"),
    ],
)
def test_only_a_clear_answer_passes(status, output, outcome):
    answer = read_answer("guard", "PreToolUse", Finished(status, output, "", 0))
    assert (answer.outcome, answer.context) == (outcome, "")


@pytest.mark.parametrize(
    ("name", "arguments", "seen_as", "tool_input"),
    [
        ("bash", {"command": "ls", "timeout": 5}, "Bash", {"command": "ls", "timeout": 5000}),
        ("monitor", {"command": "ls"}, "Bash", {"command": "ls"}),
        ("search", {"glob": "*.py"}, "Glob", {"pattern": "*.py"}),
        ("search", {"pattern": "x", "glob": "*.py"}, "Grep", {"pattern": "x", "glob": "*.py"}),
        ("task", {"agent": "plan"}, "Task", {"subagent_type": "plan"}),
        ("skill", {"name": "a", "arguments": "b"}, "Skill", {"skill": "a", "args": "b"}),
    ],
)
def test_arguments_are_translated_both_ways(name, arguments, seen_as, tool_input):
    tool = built_in_tool(name, arguments)
    assert (tool.names[0], tool.input_of(arguments, None)) == (seen_as, tool_input)
    assert tool.arguments_of(tool_input) == arguments
