import pytest

from narya.testing import sample_server
from tests.gateway.agents import TOOLS_CHANGED, bridged
from tests.support import ready_host


@pytest.mark.parametrize("scope", ["host", "directory", "client"])
@pytest.mark.parametrize("only", [(), ("s",)], ids=["merged", "single"])
async def test_a_first_look_at_resources_announces_no_change(scratch, scope, only):
    async with (
        ready_host({"s": sample_server() | {"scope": scope}}) as host,
        bridged(host, *only, cwd=scratch) as agent,
    ):
        await agent.tools()
        await agent.result("prompts/list")
        assert (await agent.result("resources/list"))["resources"]
        # Changes are announced in order, so any about resources would come before this one.
        await agent.call("add_tool" if only else "s__add_tool", {"name": "new"})
        await agent.notice(TOOLS_CHANGED)
        await agent.result("ping")
        assert agent.inbox == []
