import json

import pytest

import narya
from narya.testing import sample_server
from tests.support import background_host, ready_host, run_narya

SERVERS = {"one": sample_server(tools=15), "two": sample_server()}


async def test_the_api_pages_a_search_in_rank_order():
    async with ready_host(SERVERS) as host:
        whole = (await host.client.tools(query="tool 7")).items
        paged, cursor = [], None
        while cursor or not paged:
            page = await host.client.tools(query="tool 7", limit=4, cursor=cursor)
            paged, cursor = paged + page.items, page.next_cursor
        only_two = (await host.client.tools(query="echo", server="two")).items
        with pytest.raises(narya.NaryaError, match="cursor"):
            await host.client.tools(query="echo", cursor=(await host.client.tools(limit=1)).next_cursor)
    assert whole[0].name == "tool_7"
    assert len(whole) >= 15
    assert paged == whole
    assert (only_two[0].name, {tool.server for tool in only_two}) == ("echo", {"two"})


def test_the_command_shows_the_best_ten_unless_told_otherwise(home):
    with background_host(home, SERVERS):
        rows = run_narya(home, "tools", "tool", "7").stdout.splitlines()[1:]
        limited = json.loads(run_narya(home, "tools", "tool", "--limit", "3", "--json").stdout)
        nothing = run_narya(home, "tools", 'zebra"*')
    assert (len(rows), rows[0].split()[:2]) == (10, ["one", "tool_7"])
    assert len(limited["items"]) == 3
    assert (nothing.returncode, nothing.stdout) == (0, "")
    assert "No tool matched" in nothing.stderr
