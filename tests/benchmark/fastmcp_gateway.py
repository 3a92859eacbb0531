"""FastMCP as a gateway, run by its own Python: CONFIG [PORT].

`fastmcp run CONFIG` respawns several servers on every call, so this mounts one proxy for each.
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from fastmcp import Client, FastMCP
from fastmcp.server import create_proxy


async def serve(config, port=None):
    async with AsyncExitStack() as stack:
        proxies = {}
        for name, entry in json.loads(Path(config).read_text())["mcpServers"].items():
            if "url" in entry:
                # Given a bare URL, it opens a session for each call.
                proxies[name] = create_proxy(await stack.enter_async_context(Client(entry["url"])))
            else:
                proxies[name] = create_proxy({"mcpServers": {name: entry}})
        if len(proxies) == 1:
            (gateway,) = proxies.values()
        else:
            gateway = FastMCP("gateway")
            for name, proxy in proxies.items():
                gateway.mount(proxy, namespace=name)
        front = {"transport": "http", "host": "127.0.0.1", "port": int(port)} if port else {}
        await gateway.run_async(show_banner=False, **front)


asyncio.run(serve(*sys.argv[1:]))
