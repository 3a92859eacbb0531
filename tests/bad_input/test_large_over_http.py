"""Millions of small values, which would not fit under the cap if the SDK decoded them."""

import pytest

from narya.testing import sample_server
from tests.bad_input.capped import capped_host
from tests.gateway.agents import ERAS, META, MODERN, on_socket
from tests.gateway.test_over_http import ACCEPT, INITIALIZE, last_message
from tests.support import text_of

ROWS = b"[%b1.50]" % (b"[]," * 15_000_000)
MODERN_META = b',"_meta":{"%bprotocolVersion":"2026-07-28","%bclientCapabilities":{}}' % (
    (META.encode(),) * 2
)


@pytest.mark.parametrize("era", ERAS)
async def test_large_arguments_and_results_pass_unchanged(home, era):
    async def call(name, arguments):
        params = b'{"name":"%b","arguments":%b%b}' % (name, arguments, MODERN_META if era == MODERN else b"")
        body = b'{"jsonrpc":"2.0","id":2,"method":"tools/call","params":%b}' % params
        routing = {"Mcp-Method": "tools/call", "Mcp-Name": name.decode()} if era == MODERN else {}
        return await http.post("/v1/mcp", content=body, headers=routing)

    with capped_host(home, {"s": sample_server(), "held": sample_server() | {"ask": ["*"]}}) as client:
        async with on_socket(client.home.socket) as http:
            http.headers.update(ACCEPT)
            if era != MODERN:
                opened = await http.post("/v1/mcp", json=INITIALIZE)
                http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
            http.headers["MCP-Protocol-Version"] = era

            # A carriage return is white space in JSON, and the end of a line in an event.
            answer = await call(b"s__raw", b'{"result":"{\\"rows\\":[\\r%b]}"}' % ROWS)
            assert b'"rows":[ %b]' % ROWS in answer.content
            # No server is sent these, since the cap is the sample's too.
            answer = await call(b"held__mirror", b'{"rows":%b}' % ROWS)
            assert "8 MiB" in text_of(last_message(answer)["result"])
            answer = await call(b"s__echo", b'{"text":"%b"}' % (b"x" * 100_000))
            assert text_of(last_message(answer)["result"]) == "x" * 100_000
