import re

import pytest

from narya.testing import sample_server
from narya.toolservers.protocol.listing import TOOLS
from tests.support import ready_host, text_of


async def test_odd_schemas_are_mended_and_every_tool_works():
    async with ready_host({"s": sample_server(faults={"odd-schemas"})}) as host:
        schemas = {tool.name: tool.definition["inputSchema"] for tool in (await host.client.tools()).items}
        assert {schema["type"] for schema in schemas.values()} == {"object"}
        assert text_of(await host.client.call("s", "echo", {"text": "hello"})) == "hello"
        for name in ("missing_schema", "boolean_schema", "any_of_schema"):
            assert (await host.client.call("s", name))["structuredContent"]["tool"] == name


def test_mending_drops_what_is_mistyped_and_keeps_what_is_unknown():
    schema = {"properties": {"a": True, "b": False}, "required": ["a", 1], "x-own": 1}
    odd = {"name": "t", "description": None, "annotations": {"readOnlyHint": "yes"}, "outputSchema": True}
    assert TOOLS.mend(odd | {"inputSchema": schema, "own": 2}) == {
        "name": "t",
        "annotations": {},
        "own": 2,
        "inputSchema": {
            "type": "object",
            "properties": {"a": {}, "b": {"not": {}}},
            "required": ["a"],
            "x-own": 1,
        },
    }


@pytest.mark.parametrize("faults", [set(), {"endless-cursor"}])
async def test_a_paged_list_gives_every_tool_once(faults):
    async with ready_host(
        {"s": sample_server(default_tools=False, tools=10, page_size=3, faults=faults)}
    ) as host:
        names = [tool.name for tool in (await host.client.tools()).items]
    assert names == [f"tool_{number}" for number in range(10)]


async def test_too_many_tools_is_down_naming_the_limit():
    async with ready_host({"s": sample_server(default_tools=False, tools=10_001)}) as host:
        (health,) = await host.client.tool_servers()
    assert health.last_error == "connect: tools/list: over the limit of 10,000 tools a server"


async def test_awkward_names_are_listed_as_distinct_valid_names_and_reach_the_right_tool():
    async with ready_host({"s": sample_server(default_tools=False, faults={"awkward-names"})}) as host:
        (entry,) = (await host.client.catalogue()).servers
        assert len({tool.listed_as for tool in entry.tools}) == 4
        for tool in entry.tools:
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,48}", tool.listed_as)
            assert (await host.client.call("s", tool.name))["structuredContent"]["tool"] == tool.name


async def test_a_server_with_no_tools_is_connected():
    async with ready_host({"s": sample_server(faults={"no-tools"})}) as host:
        (health,) = await host.client.tool_servers()
    assert (health.status, health.tools) == ("connected", 0)
