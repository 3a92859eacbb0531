"""Named recipes: instructions, tools, model and policy."""

from narya.api.ladder import page_of_entries
from narya.api.services import Services, handles
from narya.ladder.agents import describe
from narya.model import Agent, Page
from narya.operations import GetAgent, ListAgents


@handles
async def list_agents(services: Services, request: ListAgents) -> Page[Agent]:
    ladder = await (await services.sessions()).ladders.load(request.directory)
    return await page_of_entries((each for each in ladder.entries if each.kind == "agent"), request, describe)


@handles
async def get_agent(services: Services, request: GetAgent) -> Agent:
    ladder = await (await services.sessions()).ladders.load(request.directory)
    if not (entry := ladder.find(request.name, "agent")):
        raise ladder.refusal(request.name, "agent")
    return describe(entry)
