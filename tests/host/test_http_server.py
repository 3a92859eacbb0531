import os
import stat
from contextlib import suppress
from pathlib import Path

import trio

from narya.testing import sample_server
from narya.wire import http_server
from tests.api.raw import ask, connect, read_answer, request_bytes
from tests.support import PATIENCE, eventually, ready_host


def open_sockets():
    descriptors = set()
    for path in Path("/dev/fd").iterdir():
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(int(path.name)).st_mode):
                descriptors.add(int(path.name))
    return descriptors


async def test_one_connection_serves_past_hypercorns_thousand_requests():
    async with ready_host({}) as host, await connect(host) as stream:
        for _ in range(1002):
            await stream.send_all(request_bytes("GET /v1/tool-servers"))
            assert (await read_answer(stream)).json == []


async def test_idle_and_finished_connections_are_closed(monkeypatch):
    monkeypatch.setattr(http_server, "_KEEP_ALIVE_SECONDS", 0.5)
    async with ready_host({}) as host, await connect(host) as unused:
        for header in ("Connection: close", "Connection: keep-alive"):
            async with await connect(host) as stream:
                await stream.send_all(request_bytes("GET /v1/host", b"", header))
                assert (await read_answer(stream)).status == 200
                with trio.fail_after(PATIENCE):
                    assert await stream.receive_some() == b""
        with trio.fail_after(PATIENCE):
            assert await unused.receive_some() == b""


async def test_chunked_bodies_and_expect_continue_work_as_curl_sends_them():
    async with ready_host({}) as host, await connect(host) as stream:
        headers = ("Transfer-Encoding: chunked", "Expect: 100-continue")
        await stream.send_all(request_bytes("POST /v1/tool-calls", b"", *headers))
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 100")
        await stream.send_all(b'e\r\n{"server":"s",\r\nb\r\n"tool":"t"}\r\n0\r\n\r\n')
        assert (await read_answer(stream)).json["code"] == "NRY-1010"


async def test_neither_a_stalled_reader_nor_an_idle_client_blocks_shutdown():
    with trio.fail_after(PATIENCE):
        async with ready_host({"s": sample_server()}) as host:
            call = await host.client.submit_call("s", "big", {"size": 4_000_000})
            idle, stalled = await connect(host), await connect(host)
            await stalled.send_all(request_bytes(f"GET /v1/tool-calls/{call.id}?wait=30"))
            assert (await stalled.receive_some(12)).endswith(b"200")
    async with idle, stalled:
        assert await idle.receive_some() == b""


async def test_sockets_are_neither_inherited_nor_leaked_however_clients_leave():
    before = open_sockets()
    async with ready_host({"s": sample_server()}) as host:
        serving = open_sockets()
        call = await host.client.submit_call("s", "sleep", {"seconds": 60})
        for sent in (
            b"",
            b"GET /v1/ho",
            b"not HTTP\r\n\r\n",
            request_bytes("GET /v1/host"),
            request_bytes("POST /v1/tool-calls", b"{", "Content-Length: 100"),
            request_bytes(f"GET /v1/tool-calls/{call.id}?wait=600"),
        ):
            async with await connect(host) as stream:
                await stream.send_all(sent)
                assert (await ask(host, "GET /v1/host")).status == 200
                assert not any(map(os.get_inheritable, open_sockets() - before))
        await eventually(lambda: open_sockets() <= serving, within=10)
        assert "Unexpected" not in host.home.host_log.read_text()
    assert open_sockets() <= before
