"""What an agent's file asks for: instructions, tools, a policy and a model."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from attrs import frozen

from narya.ladder.entries import Entry
from narya.ladder.tool_names import ToolReader
from narya.ladder.tool_rights import EVERY_TOOL, NO_TOOLS, ToolRights
from narya.ladder.values import field_of, names_of, text_of
from narya.model.agents import Agent
from narya.model.choices import Effort, PolicyName

_EFFORTS: dict[str, Effort] = {
    "none": "none",
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
    "max": "high",
}
# Anthropic has no id for a family's latest model.
_LATEST = {"haiku": "5-5", "sonnet": "5-6", "opus": "5-6", "fable": "5-2"}
_FAMILY = "|".join(_LATEST)
# A version before the family, as in `claude-3-5-sonnet`, is of a retired model, and is passed over.
_CLAUDE = re.compile(
    rf"(?:claude-(?:3(?:-\d)?-)?)?({_FAMILY})(?:-([4-9])(?:-(\d))?)?(?:-(?:\d{{8}}|3-\d|latest|1m|copilot))*"
)


@frozen(kw_only=True)
class Recipe:
    name: str
    instructions: str
    tools: ToolRights
    # The widest policy that it may run under.
    policy: PolicyName | None
    # As it is written.
    model: str | None
    effort: Effort | None
    most_steps: int | None
    # Skills whose text it starts with.
    skills: tuple[str, ...]
    is_subagent: bool


def recipe_of(entry: Entry) -> Recipe:
    fields = entry.fields
    tools = ToolReader(fields)
    steps = text_of(field_of(fields, "maxturns", "maxsteps", "steps"))
    return Recipe(
        name=entry.name,
        instructions=re.sub(
            r"\$\{(\w+)\}", lambda form: entry.variables.get(form[1], form[0]), entry.body
        ).strip(),
        # Any other entry has no fields, which would otherwise mean every tool.
        tools=tools.rights if entry.state == "active" else NO_TOOLS,
        policy=_policy_of(fields, tools.asks),
        model=text_of(field_of(fields, "model")) or None,
        effort=_EFFORTS.get(text_of(field_of(fields, "effort", "reasoningeffort")).lower()),
        most_steps=int(steps) if re.fullmatch("[1-9][0-9]{0,8}", steps) else None,
        skills=tuple(dict.fromkeys(names_of(field_of(fields, "skills")) or ())),
        is_subagent=text_of(field_of(fields, "mode")).lower() != "primary",
    )


def _policy_of(fields: Mapping[str, Any], asks: bool) -> PolicyName | None:
    policy = text_of(field_of(fields, "policy", default="unrestricted")).lower()
    # A misspelt policy was meant to narrow, so it counts as the strictest.
    if (
        policy not in ("workspace", "unrestricted")
        or text_of(field_of(fields, "permissionmode")).lower() == "plan"
    ):
        return "read-only"
    return "workspace" if asks or policy == "workspace" else None


def model_for(recipe: Recipe, current: str | None, is_usable: Callable[[str], bool]) -> str | None:
    """The `provider/model` to use. The provider changes only if the file names another."""
    written = recipe.model or ""
    wanted = written if "/" in written else _claude_model(written, current or "")
    return wanted if wanted and is_usable(wanted) else current


def _claude_model(alias: str, current: str) -> str | None:
    if not (match := _CLAUDE.fullmatch("-".join(re.findall("[a-z0-9]+", alias.lower())))):
        return None
    family, major, minor = match.groups()
    if not major and f"claude-{family}" in current:
        return None
    if current.startswith("anthropic/"):
        version = (
            _LATEST[family] if not major else f"{major}-{minor or 0}" if minor or major == "4" else major
        )
        return f"anthropic/claude-{family}-{version}"
    if current.startswith("openrouter/"):
        if not major:
            return f"openrouter/~anthropic/claude-{family}-latest"
        return f"openrouter/anthropic/claude-{family}-{major}" + (f".{minor}" if int(minor or 0) else "")
    return None


def describe(entry: Entry) -> Agent:
    recipe = recipe_of(entry)
    rights = recipe.tools
    named = frozenset().union(*rights.lists) if rights.lists else EVERY_TOOL
    # A whole tool is left out where another list has only some of its uses.
    narrowed = {use.tool for uses in rights.lists for use in uses if use.only and (use.tool, "") not in uses}
    shown = [use for use in named if rights.allows(use.tool) and bool(use.only) == (use.tool in narrowed)]
    return Agent(
        name=entry.name,
        description=entry.description,
        instructions=recipe.instructions,
        tools=sorted(map(str, shown)),
        denied_tools=sorted(map(str, rights.denied)) or None,
        unknown_tools=list(dict.fromkeys(ToolReader(entry.fields).unknown)) or None,
        model=recipe.model,
        policy=recipe.policy,
        origin=entry.origin,
        path=entry.path,
        state=entry.state,
        problem=entry.problem,
    )
