"""Measure how often search puts a right tool in its first five results.

    python -m tests.benchmark.search [--requests FILE]... [--misses] [LIVEMCPBENCH_FOLDER]

docs/development/search-evaluation.md says what to install first.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path
from statistics import mean

import trio

from narya.tools.entry import RegistryEntry
from narya.tools.search.ranking import Search
from narya.tools.source import Tool
from narya.toolservers.protocol.listing import TOOLS
from tests.interop.reference import NODE, NODE_MODULES, stdio_servers
from tests.support import ready_host

FIRST = 5
DEVELOPMENT = sorted(Path(__file__).parent.glob("search_development_*.txt"))


def read_requests(path):
    lines = path.read_text("utf-8").splitlines()
    pairs = (line.rsplit(" | ", 1) for line in lines if line.strip() and not line.startswith("#"))
    return [(request, set(tools.split())) for request, tools in pairs]


def report(label, outcomes):
    print(f"{label}: {sum(outcomes)} of {len(outcomes)} ({mean(outcomes):.1%})")


async def measure_reference_servers(path, show_misses):
    requests = read_requests(path)
    with tempfile.TemporaryDirectory(prefix="nb-", dir="/tmp") as folder:
        # Listing its tools opens no browser.
        playwright = {"command": NODE, "args": [str(NODE_MODULES / "@playwright/mcp/cli.js")]}
        servers = stdio_servers(Path(folder)) | {"playwright": playwright}
        async with ready_host(servers) as host:
            tools = (await host.client.tools(limit=10_000)).items
            assert {tool.server for tool in tools} == set(servers), "a server did not connect"
            unknown = set().union(*(right for _, right in requests)) - {tool.name for tool in tools}
            assert not unknown, f"no server has these tools: {unknown}"
            print(f"{len(tools)} tools of {len(servers)} servers, requests from {path.name}")
            in_first, on_top = [], []
            for request, right in requests:
                found = [tool.name for tool in (await host.client.tools(query=request, limit=FIRST)).items]
                in_first.append(not right.isdisjoint(found))
                on_top.append(not right.isdisjoint(found[:1]))
                if show_misses and not in_first[-1]:
                    print(f"  missed: {request} -> {found}")
    report("  a right tool in the first five", in_first)
    report("  a right tool first", on_top)


def numbered(text):
    return [line for line in (re.sub(r"^\s*\d+\.", "", line).strip() for line in text.splitlines()) if line]


async def measure_livemcpbench(folder):
    """From icip-cas/LiveMCPBench (Apache-2.0). It labels tasks with tools, but does not label steps."""
    shelves = [
        RegistryEntry.of(
            server, {tool["name"]: Tool(tool["name"], TOOLS.mend(tool)) for tool in listing["tools"]}
        )
        for entry in json.loads((folder / "tools.json").read_text())
        for server, listing in entry["tools"].items()
    ]
    known = {name for shelf in shelves for name in shelf.tools}
    search = Search()

    async def first(query):
        return {item.tool.name for item in (await search.rank(shelves, query))[:FIRST]}

    tasks, task_tools, steps, step_tools, absent = [], [], [], [], 0
    for task in json.loads((folder / "all_annotations.json").read_text()):
        labels = task["Annotator Metadata"]
        named = set(numbered(labels["Tools"]))
        needed = named & known
        absent += len(named - known)
        found = await first(task["Question"])
        by_step = [await first(step) for step in numbered(labels["Steps"])]
        tasks.append(bool(needed & found))
        task_tools += [tool in found for tool in needed]
        steps += [bool(needed & found) for found in by_step]
        step_tools += [any(tool in found for found in by_step) for tool in needed]
    print(
        f"LiveMCPBench, labelled by its annotators: {sum(len(shelf.items) for shelf in shelves)} tools of "
        f"{len(shelves)} servers; {absent} labels name no listed tool and are left out"
    )
    report("  whole tasks with a needed tool in the first five", tasks)
    report("  needed tools in the first five for the whole task", task_tools)
    report("  steps with one of the task's tools in the first five", steps)
    report("  needed tools in the first five for one of the task's steps", step_tools)


async def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("livemcpbench", nargs="?", type=Path, help="has tools.json and all_annotations.json")
    parser.add_argument(
        "--requests",
        action="append",
        type=Path,
        metavar="FILE",
        help="lines of 'request | tool tool...', in place of the development sets",
    )
    parser.add_argument("--misses", action="store_true", help="show the requests that found no right tool")
    options = parser.parse_args()
    for path in options.requests or DEVELOPMENT:
        await measure_reference_servers(path, options.misses)
    if options.livemcpbench:
        await measure_livemcpbench(options.livemcpbench)


if __name__ == "__main__":
    trio.run(main)
