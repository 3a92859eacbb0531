"""The official SDK clients list and call the reference servers, through the bridge and over HTTP."""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest
import trio
from mcp import Client, StdioServerParameters

from narya.home import Home
from tests.gateway.agents import FIXED, MODERN, OLDER, over_http
from tests.interop.reference import NODE, NODE_MODULES, everyday_calls, stdio_servers
from tests.support import NARYA, background_host, text_of


@pytest.fixture(scope="module")
def real():
    with tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as scratch:
        home, folder = Path(scratch).resolve() / "home", Path(scratch).resolve() / "work"
        home.mkdir(mode=0o700)
        with background_host(home, stdio_servers(folder)) as client:
            yield client, home, everyday_calls(folder)


def bridge_command(home, server):
    return [*NARYA, "--home", str(home), "mcp", *filter(None, [server])]


def with_python(era, front, home, server, calls):
    async def use():
        command, *args = bridge_command(home, server)
        stdio = StdioServerParameters(command=command, args=args)
        mode = "auto" if era == MODERN else "legacy"
        async with (
            Client(stdio, mode=mode) if front == "stdio" else over_http(Home(home).socket, server, era=era)
        ) as client:
            assert client.protocol_version == era
            tools = [tool.name for tool in (await client.list_tools()).tools]
            return tools, [(await client.call_tool(*call)).model_dump(by_alias=True) for call in calls]

    return trio.run(use)


def with_typescript(front, home, server, calls, lists=()):
    url = f"http://localhost/v1/tool-servers/{server}/mcp" if server else "http://localhost/v1/mcp"
    task = {"socketPath": str(Home(home).socket), "url": url, "calls": calls, "lists": lists}
    if front == "stdio":
        task["command"] = bridge_command(home, server)
    command = [NODE, Path(__file__).with_name("client.cjs"), json.dumps(task)]
    answer = json.loads(subprocess.check_output(command, env={**os.environ, "NODE_PATH": str(NODE_MODULES)}))
    return answer["tools"], answer["results"]


@pytest.mark.parametrize("front", ["stdio", "http"])
@pytest.mark.parametrize(
    "use",
    [partial(with_python, OLDER), partial(with_python, MODERN), with_typescript],
    ids=["python-older", "python-modern", "typescript"],
)
def test_each_server_is_listed_and_called_alone_and_merged(real, use, front):
    client, home, calls = real
    for server, (tool, arguments, expected) in calls.items():
        tools, (result,) = use(front, home, server, [(tool, arguments)])
        assert sorted(tools) == sorted(each.name for each in client.tools(server=server).items)
        assert not result.get("isError")
        assert expected in text_of(result)

    costs = client.catalogue().servers
    listed = {
        (cost.name, tool.name): tool.listed_as for cost in costs for tool in cost.tools if tool.listed_as
    }
    merged = [
        (listed[server, tool], arguments)
        if (server, tool) in listed
        else ("call_tool", {"server": server, "tool": tool, "arguments": arguments})
        for server, (tool, arguments, _) in calls.items()
    ]
    tools, results = use(front, home, None, merged)
    assert set(tools) == FIXED | set(listed.values())
    for result, (_, _, expected) in zip(results, calls.values(), strict=True):
        assert not result.get("isError")
        assert expected in text_of(result)
