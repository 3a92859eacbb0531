from importlib.resources import files

import pytest
import yaml
from genai_prices.data_snapshot import get_snapshot

from narya.ladder.agents import describe, model_for, recipe_of
from narya.ladder.tool_rights import BUILT_IN, ToolRights
from tests.ladder.sample_entries import entry


def recipe(**fields):
    return recipe_of(entry("Be brief.\n", fields, kind="agent"))


def built_in(name):
    _, head, body = files("narya.ladder").joinpath(f"built_in/agents/{name}.md").read_text().split("---\n")
    return recipe_of(entry(body, yaml.safe_load(head), kind="agent"))


@pytest.mark.parametrize(
    "fields",
    [
        {"maxTurns": 5, "skills": ["a", "b"], "effort": "xhigh", "permissionMode": "plan", "mode": "primary"},
        {"maxSteps": "5", "skills": "[a, b]", "effort": "High", "policy": "read-only", "mode": "'primary'"},
    ],
)
def test_a_recipe_has_the_keys_of_its_file(fields):
    made = recipe(**fields)
    assert (made.most_steps, made.skills, made.effort) == (5, ("a", "b"), "high")
    assert (made.instructions, made.policy, made.is_subagent) == ("Be brief.", "read-only", False)


@pytest.mark.parametrize("value", [None, -1, 0, True, [3], {"a": 1}, "many"])
def test_a_bad_value_is_as_if_absent(value):
    assert recipe(maxTurns=value, effort=value, mode=value, permissionMode=value) == recipe()


@pytest.mark.parametrize(
    ("fields", "policy"),
    [
        ({"permissionMode": "bypassPermissions", "allowed-tools": "Bash", "hooks": {}}, None),
        ({"policy": "unrestricted"}, None),
        ({"policy": "readonly"}, "read-only"),
        ({"permission": {"bash": "ask"}}, "workspace"),
    ],
)
def test_a_policy_only_narrows(fields, policy):
    assert (recipe(**fields).policy, recipe(**fields).tools) == (policy, ToolRights())


@pytest.mark.parametrize(
    ("written", "current", "expected"),
    [
        ("inherit", "anthropic/x", "anthropic/x"),
        ("gpt4", "anthropic/x", "anthropic/x"),
        ("sonnet", "openai/x", "openai/x"),
        ("sonnet", None, None),
        ("opus[1m]", "anthropic/claude-opus-4-5", "anthropic/claude-opus-4-5"),
        ("Claude Sonnet 4.5", "anthropic/x", "anthropic/claude-sonnet-4-5"),
        ("claude-sonnet-4-20250514", "anthropic/x", "anthropic/claude-sonnet-4-0"),
        ("claude-sonnet-4-5", "openrouter/x", "openrouter/anthropic/claude-sonnet-4.5"),
        ("groq/y", "openai/x", "groq/y"),
        ("keyless/y", "openai/x", "openai/x"),
    ],
)
def test_an_alias_never_changes_the_provider(written, current, expected):
    assert model_for(recipe(model=written), current, lambda model: "keyless" not in model) == expected


@pytest.mark.parametrize("provider", ["anthropic", "openrouter"])
@pytest.mark.parametrize("alias", ["haiku", "sonnet", "opus", "fable"])
def test_each_alias_is_a_model_with_a_price(provider, alias):
    model = model_for(recipe(model=alias), f"{provider}/x", lambda _: True).removeprefix(f"{provider}/")
    assert alias in model
    assert get_snapshot().find_provider_model(model, None, provider, None)[1].id == model


def test_a_description_says_which_names_were_not_understood():
    fields = {"tools": "Read, Write, Bash(git:*), WebFetch, Edit(a/*), mcp__db", "disallowedTools": "Write"}
    agent = describe(entry("", fields, kind="agent"))
    assert agent.tools == ["bash(git:*)", "db__*", "read"]
    assert (agent.denied_tools, agent.unknown_tools) == (["write"], ["WebFetch", "Edit(a/*)"])


def test_an_agent_that_is_not_active_has_no_tools():
    assert describe(entry(kind="agent", state="withheld")).tools == []


def test_the_built_in_agents_have_their_roles():
    code, plan, explore = map(built_in, ["code", "plan", "explore"])
    assert (code.tools, code.policy, code.is_subagent) == (ToolRights(), None, True)
    assert len(code.instructions) < 600
    assert (plan.policy, plan.is_subagent) == ("read-only", False)
    assert (explore.policy, explore.is_subagent) == ("read-only", True)
    assert list(filter(explore.tools.allows, BUILT_IN)) == ["read", "search", "bash"]
