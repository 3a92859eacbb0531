"""The API, MCP over HTTP and the bridge."""

import json
import resource
from contextlib import suppress
from subprocess import PIPE

import pytest
import trio

from narya import NaryaError
from narya.testing import sample_server
from tests.api.raw import ask, connect, read_answer, request_bytes
from tests.bad_input.capped import SECONDS, cap_memory, capped_host
from tests.gateway.agents import META, MODERN, OLDER, RawAgent, on_socket
from tests.gateway.test_over_http import ACCEPT, INITIALIZE, last_message
from tests.support import NARYA, eventually, text_of

ROUTES = ["POST /v1/tool-calls", "POST /v1/mcp", "POST /v1/tool-servers/s/mcp"]
MEBIBYTE = b"x" * (1 << 20)


@pytest.fixture
def host(home):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    # Its calls take no thread each, and so fit under the cap that it inherits.
    with capped_host(home, {"s": sample_server(), "busy": sample_server(serial=True)}) as client:
        yield client


async def test_a_body_with_no_end_is_cut_off(host):
    async def pour(stream):
        with suppress(trio.BrokenResourceError):
            while True:
                await stream.send_all(b"%x\r\n%b\r\n" % (len(MEBIBYTE), MEBIBYTE))

    for route in ROUTES:
        with trio.fail_after(SECONDS):
            declared = await ask(host, route, b"", f"Content-Length: {1 << 40}")
            async with await connect(host) as stream, trio.open_nursery() as nursery:
                await stream.send_all(request_bytes(route, b"", "Transfer-Encoding: chunked"))
                nursery.start_soon(pour, stream)
                endless = await read_answer(stream)
                nursery.cancel_scope.cancel()
        for answer in (declared, endless):
            assert (answer.status, b"64 MiB" in answer.body) == (413, True)


async def test_a_body_that_is_nested_too_deeply_is_refused(host):
    for route in ROUTES:
        for depth, times in ((198, 1), (300, 50_000), (30_000_000, 1)):
            lists = b",".join([b"[" * depth + b"]" * depth] * times)
            body = b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":[%b]}}' % lists
            with trio.fail_after(SECONDS):
                answer = await ask(host, route, body)
            assert (answer.status in (400, 413), b"200 levels" in answer.body) == (True, True)


def test_the_api_call_after_1024_in_flight_is_refused(host):
    calls = [host.submit_call("busy", "sleep", {"seconds": 600}).id for _ in range(1024)]
    with pytest.raises(NaryaError, match="1,024 calls"):
        host.call("s", "echo", {"text": "too many"})
    host.cancel_call(calls[0])
    assert text_of(host.call("s", "echo", {"text": "room"})) == "room"


@pytest.mark.parametrize("era", [OLDER, MODERN])
async def test_the_http_call_after_1024_in_flight_is_refused(host, era):
    headers = ACCEPT | {"MCP-Protocol-Version": era}
    meta = {META + "protocolVersion": era, META + "clientCapabilities": {}} if era == MODERN else {}

    def call(number, name, arguments):
        params = {"name": name, "arguments": arguments, "_meta": meta}
        body = json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})
        return body.encode(), headers | {"Mcp-Method": "tools/call", "Mcp-Name": name}

    async with on_socket(host.home.socket) as http:
        if era == OLDER:
            opened = await http.post("/v1/mcp", json=INITIALIZE, headers=headers)
            headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]

        async def echo():
            body, named = call("echo", "s__echo", {"text": "room"})
            return text_of(last_message(await http.post("/v1/mcp", content=body, headers=named))["result"])

        async def has_room():
            return await echo() == "room"

        streams = []
        for number in range(1024):
            if number == 1023:
                assert await has_room()
            body, named = call(number, "busy__sleep", {"seconds": 600})
            lines = [f"{name}: {value}" for name, value in (named | {"Content-Length": len(body)}).items()]
            streams.append(await connect(host))
            await streams[-1].send_all(request_bytes("POST /v1/mcp", body, *lines))
        await eventually(lambda: host.catalogue().servers[0].calls == 1024)
        assert "1,024 calls" in await echo()
        assert text_of(host.call("s", "echo", {"text": "another client"})) == "another client"
        if era == OLDER:
            cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}}
            await http.post("/v1/mcp", json=cancel, headers=headers)
        await streams.pop(0).aclose()
        await eventually(has_room)
        for stream in streams:
            await stream.aclose()


async def test_the_bridge_refuses_a_line_larger_than_its_memory_and_goes_on(host):
    command = [*NARYA, "--home", host.home.path, "mcp"]
    process = await trio.lowlevel.open_process(command, stdin=PIPE, stdout=PIPE, preexec_fn=cap_memory)
    try:
        agent = RawAgent(process, OLDER, {})
        await agent.open()
        start = b'{"jsonrpc":"2.0","id":"x","method":"ping","params":{"a":'
        with trio.fail_after(SECONDS):
            for part in (start, b'"', *[MEBIBYTE] * 1024, b'"}}\n'):
                await process.stdin.send_all(part)
            assert "64 MiB" in (await agent.reply_to("x"))["error"]["message"]
            await agent.write(start + b"[" * 30_000_000 + b"]" * 30_000_000 + b"}}")
            assert "200 levels" in (await agent.reply_to("x"))["error"]["message"]
        assert text_of(await agent.call("s__echo", {"text": "next"})) == "next"
    finally:
        process.kill()
        await process.wait()
