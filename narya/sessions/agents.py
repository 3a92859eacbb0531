"""Finding the agent that a session or a subagent names."""

from collections.abc import Mapping
from contextlib import suppress

from narya.errors import NaryaError
from narya.ladder.agents import Recipe, model_for, recipe_of
from narya.ladder.entries import Entry
from narya.ladder.ladder import Ladder
from narya.ladder.listing import is_for_model
from narya.ladder.tool_rights import ToolRights
from narya.providers.registry import Providers

DEFAULT_AGENT = "code"


def recipe_named(ladder: Ladder, name: str) -> Recipe:
    """Raises `NaryaError`. No other agent stands in for a missing one, since it might have more rights."""
    if entry := ladder.active("agent").get(name):
        return recipe_of(entry)
    raise ladder.refusal(name, "agent")


def may_delegate(tools: ToolRights, agent: Entry) -> bool:
    return is_for_model(agent) and recipe_of(agent).is_subagent and tools.allows_agent(agent.name)


def model_of(
    recipe: Recipe, current: str | None, providers: Providers, environment: Mapping[str, str]
) -> str | None:
    def is_usable(model_id: str) -> bool:
        with suppress(NaryaError):
            return bool(providers.model(model_id, environment))
        return False

    return model_for(recipe, current, is_usable)
