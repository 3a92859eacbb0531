from contextlib import AsyncExitStack

import psutil
from mcp import Client, StdioServerParameters

from tests.gateway.agents import bridged
from tests.interop.reference import everyday_calls, stdio_servers
from tests.support import background_host, text_of

AGENTS = 4


def mib_of(processes):
    """Proportional size where there is one, since RSS counts the code that copies share once for each."""
    if psutil.LINUX:
        return sum(process.memory_full_info().pss for process in processes) / 2**20
    return sum(process.memory_info().rss for process in processes) / 2**20


async def test_four_agents_use_less_than_half_the_memory_of_private_copies(home, scratch):
    servers, calls = stdio_servers(scratch / "work"), everyday_calls(scratch / "work")

    async with AsyncExitStack() as stack:
        others = set(psutil.Process().children(recursive=True))
        for server, (tool, arguments, expected) in [*calls.items()] * AGENTS:
            client = await stack.enter_async_context(Client(StdioServerParameters(**servers[server])))
            await client.list_tools()
            assert expected in (await client.call_tool(tool, arguments)).content[0].text
        copies = set(psutil.Process().children(recursive=True)) - others
        private = mib_of(copies)

    with background_host(home, servers) as client:
        async with AsyncExitStack() as stack:
            agents = [await stack.enter_async_context(bridged(home)) for _ in range(AGENTS)]
            for agent in agents:
                await agent.tools()
                for server, (tool, arguments, expected) in calls.items():
                    assert tool in text_of(await agent.call("find_tools", {"query": tool}))
                    assert expected in text_of(await agent.call(f"{server}__{tool}", arguments))
            host = psutil.Process(client.host().pid)
            shared = {
                "host": mib_of([host]),
                "servers and reaper": mib_of(host.children(recursive=True)),
                "bridges": mib_of(psutil.Process(agent.process.pid) for agent in agents),
            }

    total, parts = sum(shared.values()), ", ".join(f"{name} {size:.0f}" for name, size in shared.items())
    print(f"MiB: {len(copies)} private copies {private:.0f}; shared {total:.0f} ({parts})")
    assert total < private / 2
