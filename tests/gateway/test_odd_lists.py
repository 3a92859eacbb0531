import pytest

from narya.toolservers.protocol.output_schemas import usable_output_schema
from tests.gateway.agents import ERAS, bridged
from tests.gateway.odd_lists import MENDED, SOUND, UNCOMPILABLE, odd_server, with_property
from tests.support import ready_host
from tests.toolservers.scripted import scripted, tool


def test_only_an_output_schema_that_compiles_is_kept():
    assert [schema for schema in UNCOMPILABLE if usable_output_schema(schema)] == []
    assert usable_output_schema(SOUND) == SOUND


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("only", [(), ("s",)], ids=["merged", "single"])
async def test_every_list_is_mended(scratch, era, only):
    name, uri = ("", "") if only else ("s__", "narya://s/")
    resource = {"annotations": {"audience": ["user"]}, **MENDED}
    async with (
        ready_host({"s": odd_server(scratch, "string")}) as host,
        bridged(host, *only, era=era) as agent,
    ):
        tools = await agent.tools()
        prompts = await agent.result("prompts/list")
        resources = await agent.result("resources/list")
        templates = await agent.result("resources/templates/list")
    assert tools[f"{name}t0"] == tool(f"{name}t0")
    assert tools[f"{name}odd"] == tool(f"{name}odd", execution={}, annotations={}, **MENDED)
    schema = with_property({"type": "string"})
    schema["properties"]["b"] = {}
    assert tools[f"{name}own_id"]["outputSchema"] == schema
    assert prompts["prompts"] == [{"name": f"{name}p", "arguments": [{"name": "a"}], **MENDED}]
    assert resources["resources"] == [{"uri": f"{uri}x:r", "name": "x:r", **resource}]
    assert templates["resourceTemplates"] == [{"uriTemplate": uri + "x:{r}", "name": "x:{r}", **resource}]
    assert None not in [*prompts.values(), *resources.values(), *templates.values()]


async def test_a_list_too_large_for_an_agent_costs_only_its_own_server(scratch):
    def server(size):
        prompts = {"prompts": [{"name": "p", "description": "d" * size}]}
        return scripted(scratch, capabilities={"prompts": {}}, replies={"prompts/list": prompts})

    async with ready_host({"large": server(11 << 20), "small": server(1)}) as host, bridged(host) as agent:
        assert await agent.result("prompts/list") == {"prompts": [{"name": "small__p", "description": "d"}]}
