"""Named recipes: instructions, tools, model and policy."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.common import described
from narya.operations.common import Directory, Operation, Paged, route
from narya.operations.ladder import LADDERS_DIRECTORY, LOADS_A_LADDER

if TYPE_CHECKING:
    from narya.model.agents import Agent


@route("GET /v1/agents", *LOADS_A_LADDER, kw_only=True)
class ListAgents(Paged["Agent"]):
    """List a directory's agents in every state, by name and then from the nearest."""

    directory: Directory = described(LADDERS_DIRECTORY)


@route("GET /v1/agents/{name}", Problem.UNKNOWN_ENTRY, *LOADS_A_LADDER)
class GetAgent(Operation["Agent"]):
    """Get the active agent of this name, or else the broken or withheld one."""

    name: str = described("The agent.")
    directory: Directory = described(LADDERS_DIRECTORY)
